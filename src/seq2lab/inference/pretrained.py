"""Loading `hf:NAME`, `hf:NAME@REVISION` or `hf:FOLDER` as a `Model`."""

import logging
from dataclasses import replace
from pathlib import Path

from seq2lab.core.hub import HUB, SAFETENSORS, find_files, has_any, import_transformers, load_safely
from seq2lab.data.lines import printable
from seq2lab.data.pretrained_tokenizer import CONFIG, FILES, PretrainedTokenizer, read_tokenizers
from seq2lab.errors import UserError
from seq2lab.inference.model import Model, Spec, new_model
from seq2lab.inference.pretrained_settings import GENERATION, Languages, search_settings, settle
from seq2lab.sources import EXTRA_LENGTH, SourceSpec
from seq2lab.sources.text import TextSource

log = logging.getLogger(__name__)

PICKLES = ("pytorch_model.bin", "pytorch_model-*-of-*.bin", "pytorch_model.bin.index.json")
LONGEST_SOURCE, LONGEST_OUTPUT, LENGTH_FACTOR = 2048, 500, 3.0  # in tokens, where a model does not say


def find_pretrained(name: str) -> tuple[str, Path]:
    """The name with its revision or its absolute path, and the folder. Pickles are fetched only in need."""
    import_transformers()
    name = name.removeprefix(HUB)
    needed = [[CONFIG], FILES[1:], SAFETENSORS + PICKLES]
    for weights in (SAFETENSORS, PICKLES):
        folder = find_files(name, (*FILES, GENERATION, *weights), needed, f"the name after {HUB}")
        if (folder / CONFIG).is_file() and has_any(folder, weights):
            is_local = Path(name).expanduser().is_dir()
            return f"{HUB}{folder}" if is_local else f"{HUB}{name.partition('@')[0]}@{folder.name}", folder
    raise UserError(f"{name} needs {CONFIG} and {SAFETENSORS[0]}, as save_pretrained writes them.")


def load_pretrained(name: str, asked: Languages) -> Model:
    log.info("Loading %s.", printable(name))
    _, folder = find_pretrained(name)
    settings, generation = settle(folder, asked)  # first, as it may refuse
    from seq2lab.models.pretrained import LOADING, PretrainedNetwork

    load = import_transformers().AutoModelForSeq2SeqLM.from_pretrained
    own, report = load_safely(load, folder, weights_only=True, output_loading_info=True, **LOADING)
    if missing := report["missing_keys"]:  # transformers has filled them with random numbers
        raise UserError(f"{name} lacks the weight {min(missing)}. Save it whole.")
    config, settled = own.config, settings["seq2lab"]
    settled["is_tied"] = own.lm_head.weight is own.get_decoder().embed_tokens.weight
    source, target = map(PretrainedTokenizer, read_tokenizers(folder, settings))

    languages = settled["languages"]
    translates = config.model_type == "marian" or (all(languages) and languages[0] != languages[1])
    is_told = source.prefix or "tgt_lang" in settings or config.model_type == "marian"
    if translates and asked.target_lang and not (is_told or asked.task):
        log.warning("Warning: This model has no language token or prefix, so --target-lang cannot steer it.")
    search = search_settings(generation, len(settled["start"]) - 1, translates)
    most = source.max_tokens or getattr(config, "n_positions", LONGEST_SOURCE) - 1
    longest = max(1, (search.max_length or LONGEST_OUTPUT) + 1 - EXTRA_LENGTH)
    spec = Spec(
        network={"pretrained": {"name": config.model_type, "dropout": None}},
        source_lang=languages[0],
        target_lang=languages[1],
        bleu_tokenizer=_bleu_tokenizer(languages[1]),
        search=search,
        length_factor=LENGTH_FACTOR,
        synthetic=False,
        source=SourceSpec("sentences", most) if translates else SourceSpec("documents", most, False, longest),
    )
    tasks = str(getattr(config, "task_specific_params", ""))
    if not translates and "summari" in (source.prefix or tasks):
        spec = replace(spec, metrics=("rouge1", "rouge2", "rougeL"))
    network = PretrainedNetwork(own, (source.foreign, target.foreign), settled["start"]).eval()
    return Model(spec, network, TextSource(source, spec.length_factor, spec.source), target)


def with_languages(model: Model, folder: Path, asked: Languages) -> Model:
    """The fine-tuned `model` from `folder`, with other language tokens or another prefix."""
    settings, _ = settle(folder, asked)
    source, target = settings["seq2lab"]["languages"]
    spec = replace(model.spec, source_lang=source, target_lang=target)
    if target != model.spec.target_lang:
        spec = replace(spec, bleu_tokenizer=_bleu_tokenizer(target))
    other = new_model(spec, *map(PretrainedTokenizer, read_tokenizers(folder, settings)))
    other.network.eval().load_state_dict(model.network.state_dict())
    return other


def _bleu_tokenizer(language: str) -> str:
    from seq2lab.metrics.bleu import bleu_tokenizer  # our own models translate without importing sacreBLEU

    return bleu_tokenizer(language)
