"""What a record says of its task, for its pages and tables."""

from seq2lab.data.kinds import Task
from seq2lab.data.languages import language_name


def described(task: Task, source_lang: str, target_lang: str) -> dict[str, str]:
    """The "task" is as in "German to English" or "Captions in English". Only translation needs languages."""
    source, target = language_name(source_lang), language_name(target_lang)
    title = f"{task.title} in {target}" if target else task.title
    if task.translates or (task.reads_text and source and target and source != target):
        title = f"{source} to {target}"
    return {
        "task": title,
        "source_kind": task.kind,
        "source_noun": task.source_noun,
        "output_noun": task.output_noun,
        "source_lang": source_lang,
        "target_lang": target_lang,
    }
