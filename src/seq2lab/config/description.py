"""What a reader needs to repeat a run: a command, the versions, the corpus's hash and every setting."""

import shlex
from dataclasses import fields
from typing import Any

from seq2lab import __version__
from seq2lab.config.files import CONF, compose
from seq2lab.config.hydra_app import process_restored
from seq2lab.config.new_run import with_defaults
from seq2lab.config.overrides import CLASS_GROUPS, as_typed
from seq2lab.config.pairings import corpus_class
from seq2lab.data.kinds import TASKS
from seq2lab.data.lines import printable
from seq2lab.errors import UserError
from seq2lab.registry import NETWORK_KINDS
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import read_identity
from seq2lab.runs.relevant import SHORTHANDS, relevant_settings
from seq2lab.runs.result import read_result

# In the order in which one may choose defaults for the next.
GROUPS = (
    *("task", "data", "model/encoder", "model/decoder", "model/attention", "model/output"),
    *("tokenizer", "optimizer", "scheduler"),
)
_NOT_THE_EXPERIMENT = ("logger.", "resume", "validation.samples", "validation.maps", "validation.snapshots")


def describe(folder: RunFolder) -> str:
    """It runs none of the code that the run names."""
    config = folder.read_config()
    if not folder.is_finished:
        raise UserError(f"{folder.path} has not finished. Continue it with: {folder.resume_command()}")
    result, identity = read_result(folder), read_identity(folder)
    command = shlex.join(["seq2lab", "train", *overrides_for(config)])
    threads = f", {result.threads} thread{'s' * (result.threads != 1)}" if result.threads else ""
    changes = [
        f"At step {step:,}, {key} went from {old} to {new}." for step, key, old, new in identity.changes
    ]
    changes += [f"At step {stage.step:,}, the code changed." for stage in identity.versions[1:]]
    sections = {
        f"The command with these settings, in seq2lab {__version__}": [command],
        "It also needs this code, from a plugin, a package or a notebook's cell": _own_code(config),
        "The run was resumed with changes, and that command has the last settings": changes,
        "Versions": [
            ", ".join(f"{name} {version}" for name, version in result.versions.items()),
            *([f"commit {result.commit}"] if result.commit else []),
        ],
        "Training": [
            f"{result.steps:,} steps, {result.parameters:,} parameters, on {result.device}{threads}"
        ],
        "Corpus": [f"hash {result.corpus_hash}" + ", synthetic" * result.synthetic],
        "Test scores": [f"{key} {_shown(value)}" for key, value in flatten(result.test).items()],
        "What qualifies these scores": result.caveats,
        "Settings": [
            f"{key}={value}" for key, value in {"seed": identity.seed, **relevant_settings(config)}.items()
        ],
    }
    blocks = (
        [title, *(f"  {printable(line)}" for line in lines)] for title, lines in sections.items() if lines
    )
    return "\n\n".join(map("\n".join, blocks))


def _own_code(config: dict[str, Any]) -> list[str]:
    """The parts that have no file in conf/, and the classes that a cell or a script has defined."""
    parts = {kind: config["model"].get(kind, {}).get("name") for kind in NETWORK_KINDS}
    own = [
        f"the {kind} {name}"
        for kind, name in parts.items()
        if name and not _is_built_in(f"model/{kind}", name)
    ]
    return own + [value for value in map(str, flatten(config).values()) if value.startswith("__main__.")]


def _is_built_in(group: str, option: str) -> bool:
    return option in {path.stem for path in (CONF / group).glob("*.yaml")}


def overrides_for(config: dict[str, Any]) -> list[str]:
    """Few overrides that give `config` from today's defaults."""
    wanted = {key: value for key, value in flatten(config).items() if not key.startswith(_NOT_THE_EXPERIMENT)}
    dropouts = []
    if config.get("init_from"):  # that model brings the architecture, the tokenizers and its own dropouts
        inherited = [key for key in wanted if key.startswith(("model.", "tokenizer."))]
        settings = {key: wanted.pop(key) for key in inherited if key != "tokenizer.sampling"}
        dropouts = [_override(key, value) for key, value in settings.items() if key.endswith("dropout")]
    lines: list[str] = []
    own_parts: list[str] = []  # composing these would need their plugins
    with process_restored():
        now = _composed(lines)
        for group in GROUPS:
            section = group.replace("/", ".")
            is_class = group in CLASS_GROUPS and f"{section}._target_" in wanted
            option = "custom" if is_class else wanted.get(f"{section}.name")
            if option is None or option == now.get(f"{section}.name"):
                continue
            if _is_built_in(group, option):
                now = _composed(lines := [*lines, f"{group}={option}"])
            else:
                own_parts.append(group)
        # Other settings follow these, and so need no override of their own.
        for key in [*SHORTHANDS, "model.share_embeddings", "trainer.batch_tokens"]:
            if key in wanted and key in now and wanted[key] != now[key]:
                now = _composed(lines := [*lines, _override(key, wanted[key])])
        sections = tuple(f"{group.replace('/', '.')}." for group in own_parts)
        own = {key: wanted.pop(key) for key in [*wanted] if key.startswith(sections)}
        lines += _missing(wanted, now, config)
        lines += _missing(wanted, _composed(lines), config)  # a default may follow one of those
    lines += [
        f"{group}={own.pop(f'{section}name')}" for group, section in zip(own_parts, sections, strict=True)
    ]
    return [*lines, *(f"++{_override(*each)}" for each in own.items()), *dropouts]


def _missing(wanted: dict[str, Any], now: dict[str, Any], config: dict[str, Any]) -> list[str]:
    corpus = corpus_class(config["data"]["name"], TASKS[config["task"]["source"]])
    unlisted = {f"data.{each.name}": each.default for each in fields(corpus)}  # conf/ leaves some out
    lines = []
    for key, value in wanted.items():
        if key not in now:
            if key.startswith(("callbacks.", "scheduler.")) or value not in (None, unlisted.get(key)):
                lines.append(f"++{_override(key, value)}")
        # As they are typed, since trainer.val_check_interval=1.0 is an epoch, and 1 is a step.
        elif as_typed(value) != as_typed(now[key]) and (value, now[key]) != ("", None):
            lines.append(_override(key, value))
    return lines


def _composed(lines: list[str]) -> dict[str, Any]:
    return flatten(with_defaults(compose(lines)))


def _override(key: str, value: Any) -> str:
    return f"{key}=" + as_typed(value, quoted=True).replace("${", r"\${")  # stored text stays text


def _shown(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)
