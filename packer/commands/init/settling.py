"""Tries a guess, settles each stop that the files decide, and tries again."""

from copy import deepcopy

from packer import text
from packer.commands.init.examining import Examiner
from packer.commands.init.guess import Guess
from packer.commands.init.readings import READINGS
from packer.commands.init.trial import Stop, Trial, trial_of
from packer.errors import RecipeError
from reader.errors import PackError


def settled(guess: Guess, examiner: Examiner) -> Guess:
    """The stops that are left are in its `stops`."""
    try:
        trial = trial_of(guess, examiner)
    except PackError as error:
        key = ".".join(map(str, error.key)) if isinstance(error, RecipeError) else ""
        guess.problem = f"{key}: {error}" if key else str(error)
        return guess
    # The like pack, which is not built yet, will give the classes their labels.
    ended_by_like = {"classes_differ"} if "like" in guess.keys else set()
    tried = set[tuple[str, str]]()
    while stop := next((one for one in trial.stops if _key(one) not in tried), None):
        tried.add(_key(stop))
        guess, trial = _without(stop, guess, examiner) or (guess, trial)
    guess.sample_bytes = trial.stored_bytes, trial.compact_bytes, trial.file_bytes
    guess.stops = [one.finding for one in trial.stops if one.finding.code not in ended_by_like]
    if trial.rejected and "on_error" not in guess.keys:
        guess.keys["on_error"] = "skip", (why := text.some(trial.rejected, 1, " "))
        guess.notes.append(f"on_error: skip is set, since {why}")
    return guess


def _key(stop: Stop) -> tuple[str, str]:
    return stop.finding.code, stop.field


def _without(stop: Stop, guess: Guess, examiner: Examiner) -> tuple[Guess, Trial] | None:
    """A reading counts only if it ends the stop, and leaves a recipe that gives samples."""
    if not (reading := READINGS.get(stop.finding.code)):
        return None
    changed = deepcopy(guess)
    try:
        if not (done := reading(changed, stop, examiner)):
            return None
        trial = trial_of(changed, examiner)
    except PackError:
        return None
    if _key(stop) in map(_key, trial.stops) or not trial.samples:
        return None
    changed.notes.append(f"{stop.finding.message}; {done}")
    return changed, trial
