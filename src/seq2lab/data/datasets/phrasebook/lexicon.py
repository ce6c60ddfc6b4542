"""The words. Each noun has a kind, and verbs and adjectives name the kinds that make sense with them."""

from dataclasses import dataclass

from seq2lab.data.datasets.phrasebook.morphology import french_plural, french_present

Kinds = tuple[str, ...]

ADULTS: Kinds = ("adult", "relative", "parent")
PEOPLE = (*ADULTS, "child")
LIVING = (*PEOPLE, "animal")
FAMILY = ("relative", "parent")
UNCOUNTABLE = ("food", "drink")
EDIBLE = ("fruit", "dish", "food")
PORTABLE = ("thing", "clothing", "text")
GOODS = (*PORTABLE, "furniture", "vehicle")
PLACES = ("room", "outdoors", "home", "venue")
OWNABLE = (*GOODS, *EDIBLE, "drink", "animal", "home", "room")


@dataclass(frozen=True)
class Noun:
    """A noun in the singular, with its French gender."""

    english: str
    french: str
    feminine: bool
    kind: str


# kind: (masculine nouns, feminine nouns), each written english:french
_NOUNS = {
    "adult": (
        "man:homme doctor:médecin teacher:professeur student:étudiant baker:boulanger king:roi",
        "woman:femme queen:reine nurse:infirmière actress:actrice",
    ),
    "child": ("boy:garçon child:enfant", "girl:fille"),
    "relative": ("friend:ami brother:frère uncle:oncle neighbor:voisin", "sister:sœur aunt:tante"),
    "parent": ("father:père", "mother:mère"),
    "animal": (
        "cat:chat dog:chien bird:oiseau horse:cheval rabbit:lapin elephant:éléphant owl:hibou "
        "hedgehog:hérisson",
        "cow:vache mouse:souris goat:chèvre turtle:tortue",
    ),
    "fruit": ("lemon:citron", "apple:pomme pear:poire tomato:tomate strawberry:fraise banana:banane"),
    "dish": ("cake:gâteau egg:œuf sandwich:sandwich", "pizza:pizza omelette:omelette"),
    "food": ("bread:pain cheese:fromage rice:riz chocolate:chocolat", "soup:soupe meat:viande"),
    "drink": ("coffee:café tea:thé milk:lait", "water:eau"),
    "thing": (
        "bag:sac pen:stylo phone:téléphone computer:ordinateur umbrella:parapluie ball:ballon",
        "key:clé box:boîte cup:tasse plate:assiette flower:fleur bottle:bouteille",
    ),
    "clothing": ("hat:chapeau coat:manteau", "dress:robe shirt:chemise jacket:veste"),
    "text": ("book:livre newspaper:journal poem:poème", "letter:lettre"),
    "furniture": ("bed:lit sofa:canapé", "table:table chair:chaise"),
    "vehicle": ("truck:camion bus:bus", "car:voiture"),
    "opening": ("", "door:porte window:fenêtre"),
    "room": ("", "kitchen:cuisine bedroom:chambre"),
    "home": ("apartment:appartement castle:château", "house:maison"),
    "outdoors": ("garden:jardin park:parc village:village", "forest:forêt street:rue"),
    "venue": (
        "hotel:hôtel hospital:hôpital restaurant:restaurant museum:musée market:marché airport:aéroport",
        "station:gare school:école library:bibliothèque bank:banque church:église",
    ),
}
NOUNS = tuple(
    Noun(english, french, feminine, kind)
    for kind, genders in _NOUNS.items()
    for feminine, entries in zip((False, True), genders, strict=True)
    for english, french in (entry.split(":") for entry in entries.split())
)

# Each name, and whether it is feminine.
NAMES = (("Paul", False), ("Tom", False), ("Antoine", False), ("Marie", True), ("Alice", True))


@dataclass(frozen=True)
class Adjective:
    """An adjective, and the kinds of noun that it suits."""

    english: str
    masculine: str
    feminine: str
    kinds: Kinds
    before: bool = False  # whether French puts it before the noun
    gradable: bool = True  # whether it takes "very"

    def french(self, *, feminine: bool, plural: bool) -> str:
        singular = self.feminine if feminine else self.masculine
        return french_plural(singular) if plural else singular


_SIZED = (*GOODS, *PLACES, "animal", "opening")
_PAINTED = ("thing", "clothing", "furniture", "vehicle", "opening", "home")
_AGEING = (*GOODS, "adult", "animal", "home", "venue", "opening")

# Family words take no adjective before the noun: "petit ami" and "belle mère" would mean something else.
ADJECTIVES = (
    Adjective("small", "petit", "petite", (*_SIZED, "child", "fruit", "dish"), before=True),
    Adjective("little", "petit", "petite", ("child", "animal", "home"), before=True, gradable=False),
    Adjective("big", "grand", "grande", _SIZED, before=True),
    Adjective("beautiful", "beau", "belle", (*_SIZED, "adult", "fruit"), before=True),
    Adjective("pretty", "joli", "jolie", ("thing", "clothing", "animal", "home", "outdoors"), before=True),
    Adjective("old", "vieux", "vieille", _AGEING, before=True),
    Adjective("new", "nouveau", "nouvelle", (*GOODS, "home", "venue"), before=True, gradable=False),
    Adjective("young", "jeune", "jeune", ("adult", "child", "animal"), before=True),
    Adjective("good", "bon", "bonne", (*EDIBLE, "drink", "text"), before=True),
    Adjective("bad", "mauvais", "mauvaise", (*EDIBLE, "drink", "text"), before=True),
    Adjective("black", "noir", "noire", (*_PAINTED, "animal"), gradable=False),
    Adjective("white", "blanc", "blanche", (*_PAINTED, "animal"), gradable=False),
    Adjective("gray", "gris", "grise", (*_PAINTED, "animal"), gradable=False),
    Adjective("red", "rouge", "rouge", (*_PAINTED, "fruit"), gradable=False),
    Adjective("green", "vert", "verte", (*_PAINTED, "fruit"), gradable=False),
    Adjective("yellow", "jaune", "jaune", (*_PAINTED, "fruit"), gradable=False),
    Adjective("blue", "bleu", "bleue", _PAINTED, gradable=False),
    Adjective("happy", "heureux", "heureuse", LIVING),
    Adjective("sad", "triste", "triste", LIVING),
    Adjective("tired", "fatigué", "fatiguée", LIVING),
    Adjective("sick", "malade", "malade", LIVING),
    Adjective("intelligent", "intelligent", "intelligente", LIVING),
    Adjective("polite", "poli", "polie", PEOPLE),
    Adjective("rich", "riche", "riche", ADULTS),
    Adjective("French", "français", "française", (*ADULTS, "text", "vehicle"), gradable=False),
    Adjective("famous", "célèbre", "célèbre", ("adult", "text", "venue")),
    Adjective("interesting", "intéressant", "intéressante", ("text",)),
    Adjective("hot", "chaud", "chaude", ("dish", "food", "drink")),
    Adjective("cold", "froid", "froide", ("dish", "food", "drink")),
    Adjective("delicious", "délicieux", "délicieuse", (*EDIBLE, "drink"), gradable=False),
    Adjective("dirty", "sale", "sale", ("thing", "clothing", "vehicle", "room")),
    Adjective("heavy", "lourd", "lourde", ("thing", "furniture", "opening")),
    Adjective("fast", "rapide", "rapide", ("vehicle", "animal")),
    Adjective("modern", "moderne", "moderne", ("furniture", "home", "room", "venue")),
    Adjective("quiet", "calme", "calme", PLACES),
)


@dataclass(frozen=True)
class Verb:
    """A verb and what goes with it. `french` is a regular infinitive, or else the present's six persons."""

    english: str
    french: str
    subjects: Kinds
    objects: Kinds = ()  # none for an intransitive verb
    settings: Kinds = ()  # where or with whom it is done
    prepositions: tuple[str, str] = ("", "")  # before the object, in English and in French
    definite: float = 0.5  # the chance of "the", "this" or "my" before the object
    stative: bool = False  # never "is seeing"
    liking: bool = False  # "likes tea" is "aime le thé", where "drinks tea" is "boit du thé"
    recipient: bool = False  # goes on with "to someone"

    def conjugate(self, person: int) -> str:
        return (self.french.split() if " " in self.french else french_present(self.french))[person]


_ANYWHERE = (*PLACES, "relative")
_OUT = ("outdoors", "relative")
_WARES = (*GOODS, *EDIBLE, "drink")
_SIGHTS = (*LIVING, "vehicle", "home", "thing")
_LIKED = (*EDIBLE, "drink", "animal", "text", "clothing", "relative")
_CONNAITRE = "connais connais connaît connaissons connaissez connaissent"

VERBS = (
    Verb("eat", "manger", LIVING, EDIBLE, _ANYWHERE),
    Verb("drink", "bois bois boit buvons buvez boivent", LIVING, ("drink",), _ANYWHERE, definite=0.3),
    Verb("have", "ai as a avons avez ont", PEOPLE, (*OWNABLE, "relative"), definite=0, stative=True),
    Verb("want", "veux veux veut voulons voulez veulent", PEOPLE, _WARES, definite=0.3, stative=True),
    Verb("see", "vois vois voit voyons voyez voient", LIVING, _SIGHTS, ("outdoors",), stative=True),
    Verb("know", _CONNAITRE, PEOPLE, (*PEOPLE, "venue"), definite=0.9, stative=True),
    Verb("like", "aimer", PEOPLE, _LIKED, stative=True, liking=True),
    Verb("love", "adorer", PEOPLE, _LIKED, stative=True, liking=True),
    Verb("hate", "détester", PEOPLE, _LIKED, stative=True, liking=True),
    Verb("buy", "achète achètes achète achetons achetez achètent", PEOPLE, _WARES, ("venue",)),
    Verb("sell", "vends vends vend vendons vendez vendent", ADULTS, _WARES, ("venue", "outdoors")),
    Verb("read", "lis lis lit lisons lisez lisent", PEOPLE, ("text",), _ANYWHERE),
    Verb("write", "écris écris écrit écrivons écrivez écrivent", PEOPLE, ("text",), PLACES),
    Verb("take", "prends prends prend prenons prenez prennent", PEOPLE, (*PORTABLE, "fruit")),
    Verb("find", "trouver", LIVING, (*PORTABLE, "fruit"), (*PLACES, "furniture"), stative=True),
    Verb("wear", "porter", PEOPLE, ("clothing",)),
    Verb("wash", "laver", PEOPLE, ("clothing", "vehicle", "fruit", "animal"), ("outdoors",)),
    Verb("draw", "dessiner", PEOPLE, ("animal", "thing", "home", "vehicle"), _ANYWHERE),
    Verb("watch", "regarder", LIVING, LIVING, ("outdoors",)),
    Verb("help", "aider", PEOPLE, PEOPLE, PLACES, definite=0.8),
    Verb("visit", "visiter", PEOPLE, ("venue", "home"), ("relative",)),
    Verb("open", "ouvre ouvres ouvre ouvrons ouvrez ouvrent", PEOPLE, ("opening",), definite=0.8),
    Verb("close", "fermer", PEOPLE, ("opening",), definite=0.8),
    Verb("drive", "conduis conduis conduit conduisons conduisez conduisent", ADULTS, ("vehicle",), _OUT),
    Verb("give", "donner", PEOPLE, (*PORTABLE, *EDIBLE), recipient=True),
    Verb("show", "montrer", PEOPLE, GOODS, recipient=True),
    Verb("look", "chercher", LIVING, (*PORTABLE, "animal"), PLACES, ("for", "")),
    Verb("listen", "écouter", PEOPLE, PEOPLE, PLACES, ("to", ""), definite=0.8),
    Verb("talk", "parler", PEOPLE, PEOPLE, PLACES, ("to", "à"), definite=0.8),
    Verb("go", "vais vas va allons allez vont", PEOPLE, ("venue",), ("relative",), ("to", "à"), definite=1),
    Verb("come", "viens viens vient venons venez viennent", PEOPLE, ("venue",), (), ("from", "de"), 1),
    Verb("live", "habiter", PEOPLE, ("home",), ("relative",), ("in", "dans"), stative=True),
    Verb("sleep", "dors dors dort dormons dormez dorment", LIVING, (), (*PLACES, "furniture")),
    Verb("run", "cours cours court courons courez courent", LIVING, (), _OUT),
    Verb("walk", "marcher", LIVING, (), _OUT),
    Verb("swim", "nager", LIVING, (), ("relative",)),
    Verb("play", "jouer", LIVING, (), _ANYWHERE),
    Verb("sing", "chanter", PEOPLE, (), _ANYWHERE),
    Verb("dance", "danser", PEOPLE, (), _ANYWHERE),
    Verb("work", "travailler", ADULTS, (), _ANYWHERE),
)
BE = Verb("be", "suis es est sommes êtes sont", ())
# These introduce another clause: "I think that ...".
REPORTING_VERBS = (
    Verb("think", "penser", PEOPLE),
    Verb("say", "dis dis dit disons dites disent", PEOPLE),
    Verb("know", "sais sais sait savons savez savent", PEOPLE),
)

_AROUND = (("near", "près de"), ("behind", "derrière"), ("in front of", "devant"))
PREPOSITIONS = {
    "room": (("in", "dans"),),
    "outdoors": (("in", "dans"),),
    "home": (("in", "dans"), *_AROUND),
    "venue": (("at", "à"), ("at", "à"), *_AROUND),
    "furniture": (("on", "sur"), ("under", "sous")),
    "relative": (("with", "avec"),),
}
FREQUENCY_ADVERBS = (("often", "souvent"), ("always", "toujours"), ("sometimes", "parfois"))
MANNER_ADVERBS = (("quickly", "rapidement"), ("slowly", "lentement"), ("well", "bien"))
TIME_ADVERBS = (("today", "aujourd'hui"), ("now", "maintenant"))
NUMBERS = (("two", "deux"), ("three", "trois"), ("four", "quatre"), ("five", "cinq"))
CONJUNCTIONS = (
    ("and", "et"),
    ("but", "mais"),
    ("because", "parce que"),
    ("when", "quand"),
    ("while", "pendant que"),
    ("if", "si"),
)

# English, then the French masculine, feminine and plural.
THE = ("the", "le", "la", "les")
THIS = ("this", "ce", "cette", "ces")
POSSESSIVES = (
    ("my", "mon", "ma", "mes"),
    ("your", "ton", "ta", "tes"),
    ("his", "son", "sa", "ses"),
    ("her", "son", "sa", "ses"),
    ("our", "notre", "notre", "nos"),
    ("their", "leur", "leur", "leurs"),
)

# Persons index a verb's six forms: je, tu, il, nous, vous, ils.
THIRD_SINGULAR, THIRD_PLURAL = 2, 5
PRONOUNS = (
    ("I", "je", 0),
    ("you", "tu", 1),
    ("he", "il", 2),
    ("she", "elle", 2),
    ("we", "nous", 3),
    ("they", "ils", 5),
)
