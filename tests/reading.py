"""A user's files as `data=files` reads them."""

from seq2lab.data.corpora import Files


def corpus(location, source_lang, target_lang, **settings):
    """`location` is a table, a prefix or a pattern, or a tuple of two aligned files."""
    if isinstance(location, tuple):
        settings |= {"train_source": str(location[0]), "train_target": str(location[1])}
    else:
        settings |= {"train": str(location)}
    return Files(source_lang=source_lang, target_lang=target_lang, **settings)


def read_pairs(*arguments, **settings):
    return corpus(*arguments, **settings).read()["train"]


def corpus_files(*arguments, **settings):
    return corpus(*arguments, **settings).files()["train"]
