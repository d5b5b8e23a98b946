"""Reports in headless Chromium."""

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}[red]\x1b[2J'


def open_report(browser, result, width=360):
    page = browser.new_page(viewport={"width": width, "height": 740}, offline=True)
    problems = []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(result.report.as_uri())
    page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    assert problems == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page
