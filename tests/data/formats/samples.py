"""The same two items, as rows and as CSV."""

ROWS = [
    {"id": "007", "media": "clips/a.png", "label": "None", "caption": 'He said "no", twice; really.'},
    {"id": "NA", "media": "clips/b.png", "label": "1.10", "caption": "[Music]"},
]
CSV = 'id,media,label,caption\n007,clips/a.png,None,"He said ""no"", twice; really."\nNA,clips/b.png,1.10,[Music]\n'
