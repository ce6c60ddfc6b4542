"""A pretrained model's own settings in seq2lab's terms, and back: its languages, prefix and search."""

import json
import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seq2lab.core.hub import import_transformers, load_safely
from seq2lab.data.kinds import SourceKind
from seq2lab.data.languages import base_language, is_language
from seq2lab.data.pretrained_tokenizer import PretrainedTokenizer, open_tokenizer
from seq2lab.errors import UserError, suggest
from seq2lab.search.options import SearchSettings
from seq2lab.settings import construct

log = logging.getLogger(__name__)

FAMILIES = ("t5", "mt5", "bart", "mbart", "marian", "m2m_100", "pegasus")  # ByT5 is a t5, and NLLB an m2m_100
GENERATION = "generation_config.json"
_HONOURED = re.compile(
    r"num_beams|length_penalty|no_repeat_ngram_size|(min|max)_(length|new_tokens)|suppress_tokens|prefix"
    r"|\w+_token_id|_\w+|output_\w+|return_dict_in_generate|use_cache|transformers_version"
)


class Languages(NamedTuple):
    """What a user asks of a pretrained model. Training names its `task`, and can do without a prefix."""

    source_lang: str = ""
    target_lang: str = ""
    source_prefix: str | None = None  # None: the model's own
    task: SourceKind | None = None


def read_config(folder: Path) -> dict[str, Any]:
    config, _ = load_safely(import_transformers().PreTrainedConfig.get_config_dict, folder)
    if (family := config.get("model_type")) not in FAMILIES:
        raise UserError(
            f"{folder} holds no model of the kinds that seq2lab loads: T5, mT5, ByT5, BART, mBART, Marian, "
            f"M2M100, NLLB and Pegasus. Its config.json has the model_type {family!r}."
        )
    return config


def settle(folder: Path, asked: Languages) -> tuple[dict[str, Any], dict[str, Any]]:
    """What to add to the model's tokenizer_config.json, and its generation settings."""
    transformers, config = import_transformers(), read_config(folder)
    if (folder / GENERATION).is_file():
        generation = load_safely(transformers.GenerationConfig.from_pretrained, folder).to_diff_dict()
    else:
        generation = transformers.GenerationConfig.from_model_config(dict(config)).to_diff_dict()
    tokenizer = open_tokenizer(folder)
    if earlier := tokenizer.init_kwargs.get("seq2lab", {}):  # it was fine-tuned here
        source, target = (new or old for new, old in zip(asked, earlier["languages"], strict=False))
        is_same = asked.source_prefix is None and all(map(_is_same, (source, target), earlier["languages"]))
        asked = Languages(source, target, earlier["prefix"] if is_same else asked.source_prefix, asked.task)
    asked, for_task = _choose_prefix(asked, tokenizer, config.get("task_specific_params") or {})
    generation |= {} if earlier else for_task

    first = (config | generation).get("decoder_start_token_id", tokenizer.bos_token_id)
    start, codes = [first, generation.get("forced_bos_token_id")], {}
    if hasattr(type(tokenizer), "src_lang"):
        special = [token for token in tokenizer.all_special_tokens if "_" in token]  # NLLB lists no codes
        known = getattr(tokenizer, "lang_code_to_id", special)
        tokenizer.src_lang = codes["src_lang"] = _code(asked.source_lang, known, "source")
        tokenizer.tgt_lang = codes["tgt_lang"] = _code(asked.target_lang, known, "target")
        [language] = {*tokenizer(text_target="").input_ids} - {tokenizer.eos_token_id}
        start = [language] if isinstance(tokenizer, transformers.MBartTokenizer) else [first, language]
    start = [token for token in start if token is not None]

    size, positions = config["vocab_size"], config.get("max_position_embeddings")
    is_shared = config.get("share_encoder_decoder_embeddings", True)
    single = [words[0] for words in generation.get("bad_words_ids", []) if len(words) == 1]
    settled = {
        "languages": asked[:2],
        "prefix": re.sub(r"(?<=\S)$", " ", asked.source_prefix or ""),
        "start": start,
        "suppressed": [*generation.get("suppress_tokens", []), *single],
        "sizes": [size, size if is_shared else config["decoder_vocab_size"]],
        "limits": [positions and positions - 1, positions and positions - len(start)],
    }
    return codes | {"seq2lab": earlier | settled}, generation


def _choose_prefix(
    asked: Languages, tokenizer: Any, tasks: Mapping[str, Any]
) -> tuple[Languages, dict[str, Any]]:
    """With all that the model says of its prefix and languages, and the generation settings for that task."""
    source, target, prefix, kind = asked
    if hasattr(tokenizer, "supported_language_codes"):  # Marian
        own = tokenizer.source_lang or "", tokenizer.target_lang or ""
        tags = [tag.strip("<>") for tag in tokenizer.supported_language_codes]
        if tags and not (prefix or "").startswith(">>"):
            prefix = f">>{_code(target, tags, 'target')}<< {prefix or ''}"
        if not kind and not all(map(_may_be_same, asked[:2], own[:1] if tags else own)):
            raise UserError(
                f"This model translates {own[0]} to {own[1]}. Change --source-lang or --target-lang."
            )
        return Languages(source or own[0], target or own[1], prefix, kind), {}

    tasks = {name: task for name, task in tasks.items() if task.get("prefix")}
    pairs = {name: name.removeprefix("translation_").split("_to_") for name in tasks if "_to_" in name}
    if prefix is not None:
        names = [name for name, task in tasks.items() if task["prefix"].strip() == prefix.strip()]
    elif kind == "documents":
        names = [*tasks.keys() & {"summarization"}]
    else:
        names = [name for name, pair in pairs.items() if target and all(map(_may_be_same, asked[:2], pair))]
    if len(names) == 1:
        pair, task = pairs.get(names[0], ["", ""]), tasks[names[0]]
        return Languages(source or pair[0], target or pair[1], task["prefix"], kind), task
    if tasks and prefix is None and not kind:
        ways = [f"--source-lang {pair[0]} --target-lang {pair[1]}" for pair in pairs.values()]
        ways += [f"--source-prefix {tasks[name]['prefix']!r}" for name in tasks if name not in pairs]
        raise UserError(
            f"This model must be told its task. It knows {'; '.join(ways)}. "
            "Or give a --source-prefix of your own, or '' for none."
        )
    return asked, {}


def _code(language: str, codes: Collection[str], side: str) -> str:
    """The model's code for a language, such as deu_Latn for de."""
    found = [code for code in codes if code.lower() == language.lower().replace("-", "_")]
    found = found or [code for code in codes if language and _is_same(code, language)]
    if len(found) != 1:
        cause = "needs" if not language else "has several codes for this" if found else "does not know this"
        raise UserError(f"This model {cause} --{side}-lang. {suggest(language, found or codes)}")
    return found[0]


def _is_same(language: str, other: str) -> bool:
    return base_language(language) == base_language(other)


def _may_be_same(language: str, own: str) -> bool:
    """A Marian model may name a group of languages."""
    return not language or own == "mul" or not is_language(own) or _is_same(language, own)


def search_settings(generation: Mapping[str, Any], forced: int, translates: bool) -> SearchSettings:
    """`generate()` counts the start token, and the `forced` ones after it, in its lengths."""
    usual = import_transformers().GenerationConfig._get_default_generation_params()
    others = {key: value for key, value in generation.items() if not _HONOURED.fullmatch(key)}
    if isinstance(ends := generation.get("eos_token_id"), list) and len(ends) > 1:
        others["eos_token_id"] = ends
    others["bad_words_ids"] = [words for words in others.get("bad_words_ids", []) if len(words) > 1]
    usual |= {"early_stopping": True}  # our beam also ends when so many hypotheses have finished
    # Marian asks for this, which changes nothing if only the padding is ruled out.
    usual |= {"renormalize_logits": not generation.keys() & {"min_length", "no_repeat_ngram_size"}}
    if named := [f"{key}={value}" for key, value in others.items() if value and value != usual.get(key)]:
        log.warning("Warning: seq2lab does not apply this model's %s.", ", ".join(named))

    least = generation.get("min_new_tokens", generation.get("min_length", 0) - 1) - forced
    most = generation.get("max_new_tokens", generation.get("max_length", 0) - 1) - forced
    most -= "forced_eos_token_id" in generation
    settings = {
        "beam_size": generation.get("num_beams", 1),
        "length_penalty": generation.get("length_penalty", 1.0),
        "no_repeat_ngram": generation.get("no_repeat_ngram_size", 0),
        "min_length": max(0, min(least, most) if most > 0 else least),
        "max_length": most if most > 0 else None,
    }
    return construct(SearchSettings, settings, "generation_config", split_sentences=translates)


def generation_config(search: SearchSettings, tokenizer: PretrainedTokenizer, longest: int) -> str:
    """The text of the file with which `generate()` searches as seq2lab does."""
    start, most = tokenizer.settled["start"], longest if search.max_length is None else search.max_length
    pad, _, _, end = tokenizer.foreign[:4]
    settings = {
        "decoder_start_token_id": start[0],
        "forced_bos_token_id": start[1] if start[1:] else None,
        "pad_token_id": pad,
        "eos_token_id": end,
        "forced_eos_token_id": end,
        "suppress_tokens": [tokenizer.foreign[token] for token in tokenizer.never_written],
        "min_length": len(start) + int(search.min_length),
        "max_length": len(start) + min(most, tokenizer.max_tokens or most) + 1,
        "no_repeat_ngram_size": search.no_repeat_ngram if search.no_repeat_unit == "tokens" else 0,
        "num_beams": search.beam_size,
    }
    beam = {"length_penalty": search.length_penalty, "early_stopping": True} if search.beam_size > 1 else {}
    return json.dumps(settings | beam, indent=2) + "\n"
