"""A tiny folder of each pretrained family: barely trained, with the family's own class of tokenizer."""

import io
import json
import warnings
from functools import cache

import sentencepiece
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

FAMILIES = [
    "t5",
    "mt5",
    "byt5",
    "bart",
    "mbart",
    "mbart50",
    "marian",
    "marian-apart",
    "m2m100",
    "nllb",
    "pegasus",
]
ENGLISH = ["the dog runs in the park", "a cat sleeps", "two men read the news at home", "we see a red house"]
GERMAN = ["der Hund läuft im Park", "eine Katze schläft", "zwei Männer lesen zu Hause", "wir sehen ein Haus"]
POSITIONS = 48
# The codes for English and German, in the families that need them.
CODES = {
    "mbart": ("en_XX", "de_DE"),
    "mbart50": ("en_XX", "de_DE"),
    "m2m100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
}
PREFIXES = {"t5": "translate to German: ", "marian": ">>deu<< "}
T5_TASKS = {
    "summarization": {"prefix": "summarize: ", "num_beams": 2, "min_length": 4, "max_length": 9},
    "translation_en_to_de": {"prefix": "translate to German: ", "num_beams": 3, "max_length": 12},
}
_T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
_BART = {
    **{"d_model": 16, "max_position_embeddings": POSITIONS, "init_std": 0.2},
    **{f"{half}_{key}": 2 for half in ("encoder", "decoder") for key in ("layers", "attention_heads")},
    **{"encoder_ffn_dim": 24, "decoder_ffn_dim": 24},
}


def tiny_folder(family, folder, **generation):
    """Writes what `save_pretrained` does, with these `generation` settings, and returns `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
        tokenizer = _tokenizer(family, folder)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = hf.AutoModelForSeq2SeqLM.from_config(_config(family, tokenizer)).eval()
        if family in ("mt5", "byt5"):  # their output layer has weights of its own
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 4)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_()
    _train_a_little(model, tokenizer, family)
    own = {"max_length": 12, "bad_words_ids": [[tokenizer.pad_token_id]]}
    own |= {"forced_bos_token_id": 0} if family == "bart" else {}
    model.generation_config.update(**own | generation)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _train_a_little(model, tokenizer, family):
    """A random model writes one token again and again, whatever its source is."""
    if family in CODES:
        tokenizer.src_lang, tokenizer.tgt_lang = CODES[family]
    sources = [PREFIXES.get(family, "") + text for text in ENGLISH]
    starts = [text[: 4 + 3 * row].strip() for row, text in enumerate(GERMAN)]
    batch = tokenizer(sources, text_target=starts, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(20):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()


def _config(family, tokenizer):
    size, pad, end = len(tokenizer), tokenizer.pad_token_id, tokenizer.eos_token_id
    common = _BART | {"vocab_size": size, "pad_token_id": pad, "eos_token_id": end}
    gated = _T5 | {
        "feed_forward_proj": "gated-gelu",
        "tie_word_embeddings": False,
        "num_layers": 3,
        "num_decoder_layers": 2,
    }
    if family == "t5":  # as the real one, it has more rows than tokens
        return hf.T5Config(vocab_size=size + 3, task_specific_params=T5_TASKS, **_T5)
    if family in ("mt5", "byt5"):
        return (hf.MT5Config if family == "mt5" else hf.T5Config)(vocab_size=size, **gated)
    if family.startswith("marian"):
        target = len(tokenizer.target_encoder) if tokenizer.separate_vocabs else size
        sharing = {"share_encoder_decoder_embeddings": family == "marian", "decoder_vocab_size": target}
        return hf.MarianConfig(**common, **sharing, decoder_start_token_id=pad, scale_embedding=True)
    if family in ("m2m100", "nllb"):
        common["vocab_size"] = size + 100 * (family == "m2m100")  # its languages follow the vocabulary
        return hf.M2M100Config(**common | {"init_std": 0.05})
    if family == "pegasus":
        return hf.PegasusConfig(**common, scale_embedding=True)
    return (
        hf.BartConfig(**common) if family == "bart" else hf.MBartConfig(**common, decoder_start_token_id=end)
    )


def _tokenizer(family, folder):
    both = _sentencepiece(*ENGLISH, *GERMAN, "translate to German: summarize:")
    pieces = _pieces(both)

    def after(*special):
        return [*((token, 0.0) for token in special), *pieces]

    def written(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return str(folder / name)

    fairseq = after("<s>", "<pad>", "</s>", "<unk>")
    if family in ("t5", "mt5"):
        return hf.T5Tokenizer(vocab=after("<pad>", "</s>", "<unk>"), extra_ids=2)
    if family == "byt5":
        return hf.ByT5Tokenizer(extra_ids=2)
    if family == "pegasus":
        return hf.PegasusTokenizer(vocab=after("<pad>", "</s>", "<mask_1>", "<mask_2>", "<unk>"), offset=2)
    if family == "bart":
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        (learnt := ByteLevelBPETokenizer()).train_from_iterator(ENGLISH + GERMAN, 290, 1, False, special)
        model = json.loads(learnt.to_str())["model"]
        return hf.BartTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    if family == "mbart":
        return hf.MBartTokenizer(vocab=fairseq)
    if family == "mbart50":
        return hf.MBart50Tokenizer(vocab=after("<unk>", "<s>", "</s>"))
    if family == "nllb":
        codes = ["eng_Latn", "deu_Latn", "zho_Hans", "zho_Hant"]
        return hf.NllbTokenizer(vocab=_numbered(fairseq), merges=[], extra_special_tokens=codes)
    if family == "m2m100":
        files = written("vocab.json", _numbered(fairseq)), written("sentencepiece.bpe.model", both)
        return hf.M2M100Tokenizer(*files)
    source, target = _sentencepiece(*ENGLISH), _sentencepiece(*GERMAN)
    models = written("source.spm", source), written("target.spm", target)
    if family == "marian":
        tokens = [
            ("</s>",),
            ("<unk>",),
            (">>deu<<",),
            (">>fra<<",),
            *_pieces(source),
            *_pieces(target),
            ("<pad>",),
        ]
        return hf.MarianTokenizer(*models, written("vocab.json", _numbered(tokens)), source_lang="en")
    vocabularies = (
        written(name, _numbered([("</s>",), ("<unk>",), ("<pad>",), *_pieces(model)]))
        for name, model in (("vocab.json", source), ("target_vocab.json", target))
    )
    return hf.MarianTokenizer(
        *models, *vocabularies, source_lang="en", target_lang="de", separate_vocabs=True
    )


@cache
def _sentencepiece(*texts):
    options = {"vocab_size": 60, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=(model := io.BytesIO()), **options
    )
    return model.getvalue()


def _pieces(model):
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [(pieces.id_to_piece(token), pieces.get_score(token)) for token in range(3, len(pieces))]


def _numbered(pieces):
    return {name: token for token, name in enumerate(dict.fromkeys(piece[0] for piece in pieces))}
