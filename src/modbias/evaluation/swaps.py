"""Which English words can take each other's place in a caption, and where."""

from typing import NamedTuple


class Swap(NamedTuple):
    """Members of one kind that occur in the same settings, and that a picture tells apart.

    `when` and `unless` are searched in the words around the one to change, which is written as _. `unless` matches
    from the start of a word.
    """

    kind: str
    members: str
    when: str = ""
    unless: str = "(?!)"


def _set(words: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in words.split())


QUESTIONS = {
    "animal": "What animal is shown?",
    "vehicle": "What vehicle is shown?",
    "fruit": "What fruit is shown?",
    "vegetable": "What vegetable is shown?",
    "dish": "What food is shown?",
    "dessert": "What dessert is shown?",
    "drink": "What drink is shown?",
    "sport": "What sport is shown?",
    "instrument": "What musical instrument is shown?",
    "room": "What kind of room is shown?",
    "place": "What kind of place is shown?",
    "furniture": "What piece of furniture is shown?",
    "device": "What device is shown?",
    "top": "What kind of top is shown?",
    "outfit": "What kind of outfit is shown?",
    "footwear": "What kind of footwear is shown?",
    "headwear": "What kind of headwear is shown?",
    "bag": "What kind of bag is shown?",
}
# These describe a thing, which their question names.
ATTRIBUTES = {
    "colour": "What colour {be} the {thing}?",
    "number": "How many {thing} are there?",
    "material": "What material {be} the {thing} made of?",
    "pattern": "What pattern is on the {thing}?",
    "shape": "What shape {be} the {thing}?",
    "movement": "What {be} the {thing} doing?",
}

COATED = r"(dog|pupp|cat|kitt|rabbit|bunn|horse|pon|cow|sheep|goat|bear)(s|y|ies|ens?)?$"
PLAYED = r"play\w* (a game of )?_|_ (game|match|player|team|tournament)"
GEAR = "racket|racquet|bat|ball|kick|hoop|dunk|basket|goal|pitch|net|swing|serv|hit|shoot|shot|base|tackl|throw|catch"
WILD = "fly|flie|perch|swim|climb|tree|bark|meow|purr|roar|leash|trunk|tusk|neck|stripe|wool|shear|milk|frisbee|fetch"
ROOM_USES = "cook|prepar|food|dish|bak|mix|chef|recipe|ingredient|stove|oven|sink|fridge|refrig|counter|bed|teach|cut"
SEASIDE = "surf|wave|ocean|sea|sand|water|boat|traffic|sign|bus|train|hydrant|corner|side|cross|ball|soccer|player|graz"

# A word takes the first swap that holds it and suits its place. An attribute's place is the thing that it describes.
SWAPS = (
    Swap("colour", "black, white, brown, gray", f"^{COATED}"),
    Swap("colour", "red, blue, green, yellow, black, white, gray, brown, pink, purple, orange", unless=f"^{COATED}"),
    Swap("number", "two, three, four, five, six"),
    Swap("material", "wood, metal, glass", "table|desk|door|shel[fv]|cabinet"),
    Swap("material", "wood, metal, plastic", "chair|bench|stool|spoon|fork|box|crate|tray|frame|toy|bucket|basket"),
    Swap("material", "ceramic, glass, metal, plastic", "bowl|cup|mug|plate|vase|jar|bottle|pot|jug|container"),
    Swap("material", "leather, denim, wool", "jacket|coat|skirt|vest|hat|cap|glove"),
    Swap("material", "leather, denim, plastic", "bag|backpack|purse|wallet"),
    Swap("material", "leather, rubber", "boot|shoe|sandal|sneaker|belt"),
    Swap("material", "cotton, denim, leather", "shirt|dress|pants|trousers|shorts|apron", "t.?shirt"),
    Swap("material", "wood, stone, brick, metal", "wall|fence|bridge|building|tower"),
    Swap("pattern", "striped, plaid, floral, polka dot", unless=f"^{COATED}"),
    Swap("shape", "round, square, triangular", "table|mirror|rug|plate|clock|cushion|pillow|tray|sign|window"),
    Swap("movement", "walking, running, dancing"),
    Swap("animal", "horse, camel, elephant", r"\b(rid|rode)", "race|racing|jump|jockey|trunk"),
    Swap("animal", "dog, cat", unless=f"{WILD}|walk(s|ing) (a|the|his|her)"),
    Swap("animal", "rabbit, hamster, cat", unless=WILD),
    Swap(
        "animal",
        "horse, cow, sheep, goat",
        unless=f"{WILD}|rid|race|racing|pull|carriage|saddle|jump|gallop|fall|train",
    ),
    Swap("animal", "elephant, giraffe, zebra", unless=f"{WILD}|rid"),
    Swap("animal", "lion, tiger, bear", unless=WILD),
    Swap("animal", "monkey, squirrel, cat", unless="swing"),
    Swap("vehicle", "car, truck, bus", unless="passenger|stop|station|route|decker|tow|train|rac(e|ing)|drift"),
    Swap("vehicle", "motorcycle, bicycle", unless="engine|pedal|rev"),
    Swap("vehicle", "train, bus", unless="track|rail|platform|steam|engine|road|street|decker"),
    Swap("vehicle", "plane, helicopter", unless="runway|wing|taxi|gate|airl|paper"),
    Swap("fruit", "apple, banana, orange, pear", r"(an?|of|some|two|three) _|^_$", "peel|bunch|phone|logo|tree"),
    Swap("vegetable", "carrot, tomato, potato, onion, cucumber, mushroom", unless="mash|peel|mario|game"),
    Swap("dish", "pizza, sandwich, burger, hot dog", r"\b(an?|two|three|some) _", "slice|oven|bun|crust|top|dough"),
    Swap("dish", "pasta, rice, soup, salad", r"(of|some|eat\w*|cook\w*|mak\w*|prepar\w*) _", "boil|plate|drain"),
    Swap(
        "dessert", "cake, pie, donut, cookie", unless="candle|birthday|wedding|slice|piece|frost|glaz|sprinkl|decorat"
    ),
    Swap("drink", "wine, beer, milk, juice", r"(glass|glasses|bottle|bottles) of _|drink\w* _"),
    Swap("sport", "basketball, volleyball, tennis, badminton", PLAYED, GEAR),
    Swap("sport", "soccer, baseball, rugby, cricket", PLAYED, GEAR),
    Swap("sport", "skiing, snowboarding", r"(is|are|man|woman|person|people) _", "skis|pole|board|skier|country"),
    Swap("sport", "surfing, kayaking, swimming", r"(man|woman|person|people|boy|girl) (is |are )?_", "board|pool|web"),
    Swap("instrument", "guitar, piano, violin", r"play\w* (\w+ ){0,2}_", "strum|keys"),
    Swap("room", "kitchen, living room, bedroom, office, classroom, garage", r"\bin \w+ _", ROOM_USES),
    Swap("place", "beach, street, mountain", r"\b(on|along|down) (a|the) _", f"{SEASIDE}|ski|snow|climb|skate"),
    Swap("place", "forest, field, desert", r"\b(in|through) (a|the) _", f"{SEASIDE}|tree|grass|kite|game|play"),
    Swap("furniture", "couch, bed, bench", r"\bon (\w+ ){1,2}_", "park|street|outside|sidewalk|room|pillow|blanket"),
    Swap("furniture", "chair, bench, couch", unless="park|street|outside|sidewalk|beach|table|desk|water|grass|tree"),
    Swap("device", "laptop, phone", r"(us\w+|hold\w+|at|with) \w+ _", "talk|call|ear|text|lap|desk|typ|picture|photo"),
    Swap("top", "t-shirt, sweater, jacket", unless="suit|tie|leather|life|ski|snow"),
    Swap("outfit", "dress, suit, tracksuit", unless="tie|wedding|bride|wet|bathing|swim|space|floral|m[ae]n|guy|male"),
    Swap("footwear", "sneaker, boot, sandal", unless="ski|snow|car"),
    Swap("headwear", "hat, helmet, headband", r"(wear\w*|in|with) (\w+ ){1,2}_"),
    Swap("bag", "backpack, handbag, suitcase", unless="wheel|pull|roll|pack"),
)
# Colours that a picture may not tell apart.
NEAR = (
    *("red pink", "red orange", "red brown", "pink purple", "blue purple", "yellow orange", "brown orange"),
    *("gray white", "gray black", "brown black", "gray brown", "gray blue"),
)
ADJECTIVES = {"wood": "wooden"}
NOUNS = {"wooden": "wood", "woollen": "wool", "woolen": "wool"}

# Things that are made in any colour, besides those of the kinds in MADE.
MADE = _set("vehicle furniture device top outfit footwear headwear bag utensil")
THINGS = _set(
    "bag shoe sock tie scarf glove skirt pants trousers shorts jeans legging uniform jersey costume apron belt wallet "
    "swimsuit bikini outfit clothes top sunglasses watch bracelet necklace umbrella kite frisbee ball balloon "
    "surfboard skateboard snowboard racket toy doll teddy_bear bowl cup mug plate vase jar bottle water_bottle pot pan "
    "jug kettle toaster blender microwave fridge refrigerator tray box crate basket bucket container lamp clock mirror "
    "frame rug carpet curtain blanket pillow cushion towel tablecloth shelf door window wall fence bridge building "
    "tower tent sign fire_hydrant hydrant flower candle book notebook pen keyboard headphone earbud speaker case "
    "background vehicle stroller mat controller charger cable heater ring earring sheet duvet"
)
PEOPLE = _set("person player wrestler friend dancer singer skier surfer host judge character model")
# What may stand before a noun, and after it, without making it part of a longer name.
LEADS = _set(
    "a an the this that these those his her their its my your our some several many few of with and on in at for "
    "big small large little tiny huge old new young cute beautiful nice pretty adult fresh modern classic vintage "
    "casual soft warm men's women's kids' cartoon animated parked"
)
LINKS = _set(
    "a an the this that these those his her their its some and or but of with without on in at for from to by near "
    "next into onto over under up down out off through across along around behind beside between inside outside while "
    "as which who where when is are was were has have had can will together very being sit sits stand stands walk "
    "walks run runs play plays eat eats drive drives go goes look looks lie lies lay lays sleep sleeps talk talks "
    "jump jumps move moves fly flies ride rides hold holds sing sings dance dances speak speaks graze grazes get gets "
    "make makes show shows take takes wear wears fight fights discuss discusses perform performs explains"
)
FIELDS = _set("color colour material size brand")  # of a listing whose lines are joined
# Their colour or material is not the product's.
PARTS = _set("frame strap band sole lining handle lid trim lens shade leg cord cable accent ink light outer inner")
GOES = _set("on in at down along around through across outside inside together near")  # may follow any movement
USES = _set("running gaming dining hiking walking training folding cooking mixing serving reading rocking")
DOUBTS = _set("no not without like faux about around over than other another first last every all fits includes")
