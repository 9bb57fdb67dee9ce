"""The one error that users catch."""

# For a PermissionError from deleting or replacing a file.
IN_USE = "end the programs that have it open (Windows locks a file in use) or check its permissions"
PORTING = 'docs/augment.md says under "From torchvision" what to write instead'
REPAIR = "copy it again, or repair it with packer build RECIPE -o PACK"


class PackError(Exception):
    """Something is wrong with a pack, a recipe or the data. The message says what to do."""


class NewerFormat(PackError):
    """A later release wrote this pack."""


class Unconvertible(PackError):
    """A step of another library has no equal here. `step` is the name of its class."""

    def __init__(self, step: str, problem: str) -> None:
        super().__init__(step, problem)
        self.step, self.problem = step, problem

    def __str__(self) -> str:
        return f"{self.step} {self.problem}"


class MissingExtra(PackError):
    """An optional dependency is not installed."""


def missing_extra(purpose: str, extra: str) -> MissingExtra:
    return MissingExtra(
        f'{purpose} needs the "{extra}" extra: in the packer clone, run pip install ".[{extra}]"'
    )
