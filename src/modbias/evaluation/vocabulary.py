"""English words for what pictures show: their kinds, their plurals, and which of them mean the same."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

# Commas part the members of a kind. After a member, / adds another name for it, | a word that only overlaps it, and
# > one of its sorts, which differ from each other. Where a word has two kinds, the first is the default.
KINDS = {
    "animal": "dog/puppy>poodle>terrier>labrador>retriever>bulldog>pug>husky>beagle, cat/kitten/kitty>tabby, "
    "rabbit/bunny, horse/pony|foal, cow|cattle|bull|calf, sheep/lamb|ram, goat, pig, elephant, giraffe, zebra, camel, "
    "lion, tiger, bear>polar bear>grizzly>panda, monkey|ape>gorilla, squirrel, deer, fox, hamster, frog, snake, "
    "turtle|tortoise, bird>duck>goose>swan>parrot>pigeon>seagull>owl>eagle>ostrich, fish>shark>goldfish, dolphin",
    "vehicle": "car>sedan>suv>jeep>taxi>limo>van, truck/lorry|pickup, bus, train|locomotive>tram, tractor, "
    "motorcycle/motorbike|bike>scooter>moped, bicycle|bike, boat|ship>sailboat>yacht>canoe>kayak, "
    "plane/airplane/aeroplane|aircraft>jet>biplane, helicopter",
    "fruit": "apple, banana, orange|tangerine, pear, lemon, strawberry, grape, pineapple, watermelon|melon, peach",
    "vegetable": "carrot, broccoli, tomato, potato, onion, cucumber|pickle, mushroom, corn, lettuce, bean",
    "dish": "pizza, sandwich|sub, burger/hamburger|cheeseburger, hot dog/hotdog, salad, soup|stew, rice, steak, "
    "pasta|spaghetti|noodle",
    "dessert": "cake>cupcake>cheesecake, donut/doughnut, cookie/biscuit, pie|tart, ice cream, pancake, waffle",
    "drink": "coffee>espresso>latte, wine>red wine>white wine>champagne, beer, milk, juice>orange juice, "
    "tea>green tea>black tea, soda|cola>coke>pepsi",
    "colour": "red|maroon|burgundy|crimson, blue|navy|teal|turquoise, green, yellow|gold|golden|blonde|blond, "
    "black, white|ivory, gray/grey|silver|charcoal, brown|tan|beige|khaki, pink, purple|violet|lavender, orange",
    "number": "zero/0|none, one/1, two/2, three/3, four/4, five/5, six/6, seven/7, eight/8, nine/9, ten/10, "
    "eleven/11, twelve/12",
    "material": "wood/wooden>oak>walnut>bamboo, metal/steel/stainless steel>iron>aluminum>aluminium>brass, rubber, "
    "plastic|acrylic, glass, ceramic/porcelain|tile, leather>suede, denim, wool/woollen/woolen|knit|knitted, "
    "cotton|fabric|cloth|canvas, stone|concrete|cement>granite>marble, brick, paper|cardboard",
    "pattern": "striped|stripe, plaid/checkered/checked|tartan, floral, polka dot|dotted|spotted, camouflage/camo",
    "shape": "round/circular|circle|oval, square|rectangular|rectangle, triangular|triangle, octagonal|octagon",
    "sport": "tennis, basketball, volleyball, badminton, soccer|football, baseball|softball, rugby|football, cricket, "
    "hockey, golf, table tennis/ping pong, skiing, snowboarding, surfing, kayaking, skateboarding, swimming",
    "movement": "walking|walk, running/jogging|run, dancing|dance, jumping|jump, crawling, cycling",
    "instrument": "guitar|ukulele, piano, violin, drum, flute, saxophone, trumpet",
    "room": "kitchen, bedroom, bathroom|restroom, living room|lounge, office, classroom, garage, gym, dining room",
    "place": "beach|shore, street/road|highway|sidewalk|city|town, forest|jungle, field|meadow|pasture|park, desert, "
    "mountain|hill, airport, restaurant|cafe, zoo, market|store|shop",
    "furniture": "couch/sofa, chair>armchair>stool, bench, bed, table/desk>coffee table, cabinet|dresser, bookcase",
    "device": "laptop|computer, phone/cell phone/cellphone/smartphone/mobile phone>iphone, camera, tv/television",
    "top": "t-shirt/tshirt/t shirt/tee|shirt>blouse, sweater/jumper>hoodie>sweatshirt>cardigan, jacket/coat>blazer, "
    "vest|tank top",
    "outfit": "dress/gown, suit|tuxedo, tracksuit, bathrobe|robe",
    "footwear": "sneaker|trainer, boot, sandal|flip flop, slipper, high heel|heel",
    "headwear": "hat/cap>beanie, helmet, crown|tiara, headband|bandana",
    "bag": "backpack/rucksack, handbag/purse|tote, suitcase|luggage, briefcase",
    "utensil": "fork, knife, spoon, chopstick",
    "person": "man|male|guy|gentleman, woman|female|lady, boy|child|kid|male, girl|child|kid|female, baby|toddler",
    "weather": "sunny|sun, cloudy|overcast|cloud, rainy|rain|raining, snowy|snowing, foggy|fog",
    "season": "winter, spring, summer, autumn/fall",
    "time of day": "day|daytime>morning>afternoon>noon, night|nighttime|evening",
    "side": "left, right",
}
SHADES = ("light", "dark", "bright", "pale", "deep", "navy", "royal", "sky", "hot", "neon", "lime", "off", "matte")
# Each is one thing, which its words taken apart are not.
COMPOUNDS = (
    "teddy bear, guinea pig, sea lion, spider man, white house, red carpet, green screen, black friday, red bull, "
    "red sox, black pepper, red pepper, green pepper, green bean, white chocolate, brown sugar, white noise, "
    "black hole, black belt, red cross, red light, green light, "
    "yellow light, white gold, rose gold, blue jean, water bottle, fire hydrant, red velvet"
)
IRREGULAR = {
    **{"man": "men", "woman": "women", "person": "people", "child": "children", "gentleman": "gentlemen"},
    **{"goose": "geese", "calf": "calves", "knife": "knives", "scarf": "scarves", "shelf": "shelves"},
    **{"tomato": "tomatoes", "potato": "potatoes", "sheep": "sheep", "deer": "deer", "fish": "fish"},
}
FILLERS = frozenset(("a", "an", "the", "and", "or", "of", "in", "on", "at", "to", "is", "it", "his", "her", "their"))

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # in these scripts, each character is taken as a word
_LETTER = rf"(?:(?![{UNSPACED}])[\w+#\u0300-\u036f\u0900-\u0963\u0966-\u0eff])"  # \w lacks combining marks
TOKEN = re.compile(rf"(?<!\S)-\d[\d.,]*|\d+(?:[.,:]\d+)+|{_LETTER}+(?:['’-]{_LETTER}+)*|\S|\n")


class Word(NamedTuple):
    """A word, a known phrase or a mark, in lower case, and where it stands in its text."""

    text: str
    start: int
    end: int


class Sense(NamedTuple):
    """What a known word means."""

    member: str
    is_name: bool  # rather than a word that only overlaps the member
    is_plural: bool
    sort: str  # "poodle" for a word that is one sort of the member


def plural(noun: str) -> str:
    if noun in IRREGULAR:
        return IRREGULAR[noun]
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def _read_kinds() -> tuple[dict[str, list[str]], dict[str, list[Sense]]]:
    members: dict[str, list[str]] = {kind: [] for kind in KINDS}
    senses: dict[str, list[Sense]] = {}
    for kind, entries in KINDS.items():
        for entry in entries.split(", "):
            general, *sorts = entry.split(">")
            spellings, *overlapping = general.split("|")
            member, *_ = names = spellings.split("/")
            members[kind].append(member)
            if kind == "colour":
                names += [f"{shade} {name}" for shade in SHADES for name in names]
            for word in names + overlapping + sorts:
                forms = [word] if kind in ("colour", "number", "material") else [word, plural(word)]
                for form in forms:
                    sense = Sense(member, word in names, form != word, word if word in sorts else "")
                    senses.setdefault(form, []).append(sense)
    return members, senses


MEMBERS, SENSES = _read_kinds()
KINDS_OF = {name: [kind for kind in KINDS if name in MEMBERS[kind]] for names in MEMBERS.values() for name in names}
PHRASES = {*SENSES, *(form for each in COMPOUNDS.split(", ") for form in (each, plural(each)))}
SINGULAR = {many: one for one, many in IRREGULAR.items()}


def split_words(text: str) -> list[Word]:
    """Split a text into words and marks. A known phrase, such as "hot dog", is one word."""
    words: list[Word] = []
    for found in TOKEN.finditer(text):
        word = Word(found[0].casefold(), *found.span())
        if words and (phrase := f"{words[-1].text} {word.text}") in PHRASES:
            word = Word(phrase, words.pop().start, word.end)
        words.append(word)
    return words


def singular(word: str) -> str:
    """Guess the singular. It need not be a word, so long as both forms come to the same."""
    return SINGULAR.get(word) or re.sub(
        r"(?<=..[^su])s$|(?<=ss|sh|ch|.x)es$|(?<=bus)es$", "", re.sub(r"(?<=..)ies$", "y", word)
    )


def plain_words(text: str) -> Iterator[str]:
    """Yield the words of a text, without marks, possessive endings and hyphens, and with "1,000.0" as "1000"."""
    for word in split_words(unicodedata.normalize("NFKC", text)):
        bare = word.text.removesuffix("'s").removesuffix("’s")
        if bare in PHRASES or bare[1:2].isdigit() or ("-" not in bare and bare[:1].isalnum()):
            yield re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+$", "", bare)
        elif len(bare) > 1 and "-" in bare:
            yield from (part.text for part in split_words(bare.replace("-", " ")))


def meanings(text: str) -> frozenset[str]:
    """Reduce a text to what it names, so that "two puppies" and "2 dogs" are the same."""
    words = [word for word in plain_words(text) if word not in FILLERS]
    known = {each for word in words for sense in SENSES.get(word, ()) for each in (sense.member, sense.sort) if each}
    return frozenset(known | {singular(word) for word in words if word not in SENSES} or {text.casefold()})


def kinds_of(word: str) -> list[str]:
    return [kind for sense in SENSES.get(word, ()) for kind in KINDS_OF[sense.member]]
