"""The words that pages show for statuses and for the codes of findings."""

from grader.base.i18n import Message
from grader.gradebook.standing import Standing

STATUSES = {
    "passed": Message("passed"),
    "failed": Message("failed"),
    "invalid": Message("unusable file"),
    "review": Message("to review"),
    "pending": Message("to mark"),
    "missing": Message("missing"),
    "error": Message("grader error"),
    "held": Message("held"),
    "marked": Message("set by hand"),
}

LABELS = {
    # What a model that ran does wrong.
    "chance": Message("No better than guessing"),
    "answer-scale": Message("Answers in other units"),
    "check-answers": Message("Too many wrong answers"),
    "class-order": Message("Classes in another order"),
    "copies-input": Message("No better than a copy"),
    "few-labels": Message("Gives too few labels"),
    "input-scaling": Message("Other input scaling"),
    "no-nonlinearity": Message("No hidden activation"),
    "one-answer": Message("One answer for every example"),
    "one-class": Message("Always predicts one class"),
    "other-loss": Message("Trained with another loss"),
    "output-activation": Message("Wrong output activation"),
    "overfit": Message("Overfitting"),
    "underfit": Message("Underfitting"),
    "untrained": Message("Untrained model"),
    "weak-class": Message("One weak class"),
    # Why a model was not run.
    "unclear-encoding": Message("Letters may be misread"),
    "ambiguous-answers": Message("Class names or numbers unclear"),
    "ambiguous-inputs": Message("Inputs need names"),
    "ambiguous-outputs": Message("Outputs need names"),
    "cannot-run": Message("Model cannot run"),
    "custom-layer": Message("Custom layer"),
    "input-shape": Message("Wrong input shape"),
    "lambda-layer": Message("Lambda layer"),
    "nan-outputs": Message("Outputs are not numbers"),
    "nan-weights": Message("Weights are not numbers"),
    "no-bottleneck": Message("No bottleneck"),
    "no-vocabulary": Message("No vocabulary"),
    "other-assignment": Message("For another assignment"),
    "out-of-memory": Message("Out of memory"),
    "out-of-time": Message("Out of time"),
    "output-shape": Message("Wrong output shape"),
    "several-inputs-or-outputs": Message("Several inputs or outputs"),
    "own-code": Message("Own code"),
    "subclassed-model": Message("Subclassed model"),
    "unbuilt-model": Message("Model never built"),
    "no-embedding": Message("Token ids without an embedding"),
    "padding": Message("Words lost in the padding"),
    "last-value": Message("Repeats the last value"),
    "vocabulary": Message("Wrong vocabulary"),
    "unknown-input-shape": Message("Unknown input shape"),
    "unknown-setting": Message("Unknown layer setting"),
    "unreadable-model": Message("Unreadable model"),
    "unsupported-layer": Message("Unsupported layer"),
    "wrong-answers": Message("Unusable answers"),
    "wrong-ids": Message("Ids missing, repeated or unknown"),
    "wrong-weights": Message("Weights do not fit"),
    # What is wrong with a notebook or a PDF.
    "blank-notebook": Message("Blank notebook"),
    "damaged-notebook": Message("Damaged notebook"),
    "large-document": Message("Too large"),
    "other-notebook": Message("For another assignment"),
    # Why a file holds no model.
    "architecture-only": Message("Architecture without weights"),
    "archive": Message("Archive, not a model"),
    "damaged-archive": Message("Damaged archive"),
    "damaged-file": Message("Damaged file"),
    "empty-file": Message("Empty file"),
    "lfs-pointer": Message("Git LFS pointer"),
    "link": Message("Link, not a file"),
    "no-file": Message("No model file"),
    "not-a-model": Message("Not a model"),
    "not-a-table": Message("Not a table of predictions"),
    "notebook": Message("Notebook, not a model"),
    "script": Message("Script, not a model"),
    "too-large": Message("Too large"),
    "too-many-files": Message("Too many files"),
    "unreadable-download": Message("Unreadable download"),
    "unsafe-file": Message("Unsafe file"),
    "unsupported-archive": Message("Unsupported archive"),
    "weights-only": Message("Weights without architecture"),
    "web-page": Message("Web page, not a model"),
}


def label(code: str) -> Message:
    """A code that an older or newer release stored has no entry, and is shown with spaces."""
    return LABELS.get(code) or Message("{text}", {"text": code.replace("-", " ").capitalize()})


def shown_status(standing: Standing) -> str:
    """A mark that was set by hand takes the place of the grader's verdict."""
    return "marked" if standing.override else standing.result.status
