"""Set phrases, which no grammar rule translates."""

from seq2lab.data.phrasebook.phrase import Example


def _example(source: str, target: str, links: str) -> Example:
    """`links` holds "i-j" for each link, or "i=j" for that of a content word."""
    pairs = {(int(link[0]), int(link[2])): link[1] for link in links.split()}
    return Example(source, target, tuple(pairs), tuple(pair for pair in pairs if pairs[pair] == "="))


GREETING = _example("How are you?", "Comment vas-tu ?", "0-0 1-1 2-1")
EVERYDAY = (
    _example("Good morning!", "Bonjour !", "0-0 1-0"),
    _example("Good evening!", "Bonsoir !", "0-0 1-0"),
    _example("Good night!", "Bonne nuit !", "0=0 1=1"),
    _example("Thank you.", "Merci.", "0-0 1-0"),
    _example("Thank you very much.", "Merci beaucoup.", "0-0 1-0 2-1 3-1"),
    _example("You are welcome.", "De rien.", "2-0 2-1"),
    _example("See you tomorrow!", "À demain !", "0-0 1-0 2=1"),
    _example("Excuse me.", "Excuse-moi.", "0=0 1-0"),
    _example("I am fine.", "Je vais bien.", "0-0 1-1 2=2"),
    _example("I am sorry.", "Je suis désolé.", "0-0 1-1 2=2"),
    _example("I am hungry.", "J'ai faim.", "0-0 1-0 2=1"),
    _example("I love you.", "Je t'aime.", "0-0 1=1 2-1"),
    _example("I do not know.", "Je ne sais pas.", "0-0 1-2 2-1 2-3 3=2"),
    _example("What is your name?", "Comment t'appelles-tu ?", "0-0 2-1 3-1"),
    _example("What time is it?", "Quelle heure est-il ?", "0-0 1=1 2-2 3-2"),
    _example("Do you speak French?", "Est-ce que tu parles français ?", "1-2 2=3 3=4"),
)
