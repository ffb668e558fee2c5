"""A course folder: where its assignments are, and its private state."""

import os
import secrets
import tomllib
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grader.base.errors import UsageError, did_you_mean
from grader.base.files import toml_value, write_atomically

if TYPE_CHECKING:
    from grader.spec import Assignment

CONTENT = ("assignments", "reference_solutions", "student_template")
_IGNORED = (b".grader/", b"*.backup.zip", b"handouts/", b"reports/", b"__pycache__/")


@dataclass(frozen=True)
class Course:
    root: Path

    @classmethod
    def find(cls, start: Path | None = None) -> "Course":
        """The course that holds `start`, or the working directory."""
        if root := cls.around(start):
            return cls(root)
        raise UsageError(
            f"{start or Path.cwd()} is not inside a course. Start one with `grader init`."
        )

    @staticmethod
    def around(start: Path | None = None) -> Path | None:
        start = (start or Path.cwd()).resolve()
        for folder in (start, *start.parents):
            if any(folder.glob("assignments/*/assignment.toml")) or (folder / ".grader").is_dir():
                return folder
        return None

    @classmethod
    def init(cls, root: Path) -> "Course":
        """Lay out the built-in assignments under `root`. Files already there are kept."""
        package = Path(__file__).parent
        starter = package / "starter" if (package / "starter").is_dir() else package.parent
        for name in CONTENT:
            for source in (starter / name).rglob("*"):
                target = root / source.relative_to(starter)
                if source.is_file() and "__pycache__" not in source.parts and not target.exists():
                    write_atomically(target, source.read_bytes())
        course = cls(root.resolve())
        course.keep_out_of_git()
        return course

    def keep_out_of_git(self) -> None:
        """Add whatever holds the secret or students' data to `.gitignore`."""
        path = self.root / ".gitignore"
        lines = path.read_bytes().splitlines() if path.exists() else []
        listed = {line.strip().lstrip(b"/") for line in lines}
        if missing := [line for line in _IGNORED if line not in listed]:
            write_atomically(path, b"\n".join([*lines, *missing, b""]))

    @property
    def ids(self) -> list[str]:
        return sorted(spec.parent.name for spec in self.root.glob("assignments/*/assignment.toml"))

    def titles(self) -> dict[str, str]:
        """Each assignment's title, without the time that validating every spec would take."""
        titles = {}
        for name in self.ids:
            path = self.root / "assignments" / name / "assignment.toml"
            try:
                titles[name] = str(tomllib.loads(path.read_text("utf-8-sig")).get("title", ""))
            except ValueError as error:
                raise UsageError(f"{path}: {error}") from None
        return titles

    def assignment(self, name: str) -> "Assignment":
        from grader.spec import load_assignment
        from grader.spec.load import require_known_layers

        if name not in self.ids:
            raise UsageError(f"There is no assignment `{name}`. {did_you_mean(name, self.ids)}")
        assignment = load_assignment(self.root / "assignments" / name)
        require_known_layers(assignment)
        return assignment

    @property
    def private(self) -> Path:
        """The owner-only folder for the secret, held-out data and gradebook; made on first use."""
        folder = self.root / ".grader"
        if not (folder / ".gitignore").exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(folder / ".gitignore", "*\n")
        return folder

    @property
    def releases_file(self) -> Path:
        """Tracked in git: the fingerprints of the secret and of each released data set."""
        return self.root / "releases.toml"

    def releases(self) -> dict[str, str]:
        """The digest of the data that each released assignment was handed out with."""
        return dict(self._released().get("data", {}))

    def released_preparation(self, name: str) -> dict[str, Any]:
        """The preprocessing and classes of its handout. Empty if its release recorded none."""
        return dict(self._released().get("preparation", {}).get(name, {}))

    def released_secret(self) -> str | None:
        """The fingerprint of the secret that the handouts were released with."""
        return self._released().get("secret", {}).get("fingerprint")

    def record_release(
        self, name: str, digest: str, preparation: dict[str, Any] | None = None
    ) -> None:
        digests = dict(sorted((self.releases() | {name: digest}).items()))
        prepared = self._released().get("preparation", {}) | {name: preparation or {}}
        lines = [
            "# Written by `grader release`. Keep it in git: it holds fingerprints, not the secret.",
            f'[secret]\nfingerprint = "{_fingerprint(self.secret())}"\n\n[data]',
            *(f"{toml_value(key)} = {toml_value(value)}" for key, value in digests.items()),
        ]
        for assignment, settings in sorted(prepared.items()):
            lines.append(f"\n[preparation.{toml_value(assignment)}]")
            lines += [f"{key} = {toml_value(value)}" for key, value in settings.items()]
        write_atomically(self.releases_file, "\n".join([*lines, ""]))

    @property
    def started(self) -> bool:
        return (self.root / ".grader" / "secret").exists()

    def announcement(self) -> str | None:
        """What to tell the instructor before a command draws the secret."""
        if self.started or self.releases_file.exists():
            return None
        return f"Drawing a secret for the course in {self.root}. It will be kept in .grader/."

    def secret(self) -> bytes:
        """The random bytes behind every secret split. Drawn once, and never after a release."""
        path = self.private / "secret"
        expected = self.released_secret()
        if not path.exists() and expected is None:
            self._draw_secret(path)
        if not path.exists() or expected not in (None, _fingerprint(path.read_bytes())):
            raise UsageError(
                f"This copy of the course lacks the secret that its handouts were released with "
                f"(see {self.releases_file}), so it would grade on other data. Run `grader backup` "
                f"where they were released, and `grader restore` here."
            )
        return path.read_bytes()

    @staticmethod
    def _draw_secret(path: Path) -> None:
        draft = path.with_name(f"secret.{os.getpid()}")
        write_atomically(draft, secrets.token_hex(32))
        try:
            os.link(draft, path)  # Unlike a rename, this lets the first of two racing runs win.
        except OSError:  # Another run won, or the drive has no hard links.
            if not path.exists():
                draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)

    def _released(self) -> dict[str, dict[str, Any]]:
        if not self.releases_file.exists():
            return {}
        try:
            return tomllib.loads(self.releases_file.read_text("utf-8-sig"))
        except ValueError as error:
            raise UsageError(f"{self.releases_file}: {error}") from None


def _fingerprint(secret: bytes) -> str:
    return sha256(b"fingerprint:" + secret).hexdigest()
