"""A simulated term: who handed in what and when, each LMS's files, and the marks that are true."""

import json
import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

SYSTEMS = ("moodle", "canvas", "blackboard", "brightspace", "gradescope", "plain")
POINTS = {"good": 10, "fair": 4, "poor": 0}
ZONE = ZoneInfo("Europe/Lisbon")
DUES = (datetime(2026, 3, 28, 12), datetime(2025, 10, 25, 12))
"""The clocks change in the night after each."""
NAMES = (
    *("Ana Reis", "Bo Lind", "Iris Vale", "José Núñez", "Li Wei", "Mara Quill", "Tom O'Neil"),
    *("Di Poe", "Cy Roe", "Ana Lind", "Mary-Jo Hart", "Zoë van Dam"),
)
TEAMS = ("Team {n}", "Project 10{n}", "Lab 1 {n}", "Owls{n} 2027", "Net 128 64 {n} b")
NUMBERED_FILES = ("20231234_net.keras", "net_128_64_32.keras")


@dataclass(frozen=True)
class Person:
    name: str
    number: int

    @property
    def username(self):
        return f"u{self.number}"

    @property
    def email(self):
        return f"{self.username}@example.edu"

    @property
    def sortable(self):
        return ", ".join(reversed(self.name.split(" ", 1)))


@dataclass(frozen=True)
class Upload:
    model: str
    when: datetime
    other_model: str = ""
    """A second model in the same upload, which the student did not mean to be graded."""
    draft: bool = False


@dataclass(eq=False)
class Author:
    """One student, or a team."""

    members: list[Person]
    team: str
    uploads: list[Upload] = field(default_factory=list)
    extension: datetime | None = None
    override: float | None = None


class Term:
    def __init__(self, rng):
        self.rng = rng
        self.system, self.due = rng.choice(SYSTEMS), rng.choice(DUES)
        self.best = rng.random() < 0.2
        self.planted = set()
        """The ambiguities in this term."""
        self.authors = self._authors()
        self.file_name, self.roster_comes_last = "net.keras", False
        if self.system == "canvas":  # Its names have numbers on both sides of the ids.
            if not self.planted:
                self.file_name = rng.choice((self.file_name, *NUMBERED_FILES))
            if (self.authors[0].team or self.file_name in NUMBERED_FILES) and rng.random() < 0.4:
                self.roster_comes_last = True
                self.planted.add("Canvas ids")
        self.people = [person for author in self.authors for person in author.members]
        times = sorted({upload.when for author in self.authors for upload in author.uploads})
        self.download_times = sorted({*rng.choices(times, k=rng.randint(0, 2)), times[-1]})
        if self.system == "canvas" and any(
            self.days_late(author, upload)
            for author in self.authors
            for upload in self.seen(author)
        ):
            self.planted.add("late flag")

    def _authors(self):
        rng, system = self.rng, self.system
        names = rng.sample(NAMES, rng.randint(3, 6))
        if rng.random() < 0.3:
            names[-1] = names[0]
            if system == "brightspace":  # Its download has no id that its gradebook has too.
                self.planted.add("namesakes")
        people = [Person(name, 4000 + 7 * i) for i, name in enumerate(names)]
        authors = [Author([person], "") for person in people]
        if system in ("moodle", "canvas", "gradescope", "plain") and rng.random() < 0.3:
            starts, team = range(0, len(people), 2), rng.choice(TEAMS)
            team = team if system == "canvas" else TEAMS[0]
            authors = [Author(people[i : i + 2], team.format(n=i + 1)) for i in starts]
        for index, author in enumerate(authors):
            count = rng.randint(0 if index else 1, 3)
            # Plain files have no times, so going back to a known file cannot be seen in them.
            draw = rng.sample if system == "plain" else rng.choices
            steps = sorted(rng.sample(range(-120, 0 if system == "plain" else 150), count))
            times = [self.due + timedelta(minutes=30 * step + index) for step in steps]
            for model, when in zip(draw(list(POINTS), k=count), times, strict=True):
                while when.hour in (0, 1, 2):  # These hours may come twice, or not at all.
                    when += timedelta(hours=3, minutes=7)
                author.uploads.append(Upload(model, when))
            author.uploads.sort(key=lambda upload: upload.when)
            if count and system != "plain" and rng.random() < 0.25:
                author.extension = self.due + timedelta(days=rng.randint(1, 2))
            if count == 1 and rng.random() < 0.15:
                self._plant(author)
        return authors

    def _plant(self, author):
        (upload,) = author.uploads
        if self.system == "moodle" and self.rng.random() < 0.5:
            author.uploads = [Upload(upload.model, upload.when, draft=True)]
            self.planted.add("draft")
        else:
            other = self.rng.choice([model for model in POINTS if model != upload.model])
            author.uploads = [Upload(upload.model, upload.when, other)]
            self.planted.add("second model")

    # The truth.

    def in_download(self, author, time):
        uploads = [upload for upload in author.uploads if upload.when <= time]
        return uploads if self.system in ("blackboard", "brightspace") else uploads[-1:]

    def seen(self, author):
        """An upload that was replaced before any download was made cannot count."""
        found = {u for time in self.download_times for u in self.in_download(author, time)}
        return sorted(found, key=lambda upload: upload.when)

    def days_late(self, author, upload):
        first = min(u.when for u in [upload, *self.seen(author)] if u.model == upload.model)
        return max(0, math.ceil((first - (author.extension or self.due)) / timedelta(days=1)))

    def mark(self, author):
        if author.override is not None:
            return author.override

        def earns(upload):
            points = POINTS[upload.model]
            if self.best and upload.other_model:  # Then every model handed in is an attempt.
                points = max(points, POINTS[upload.other_model])
            return round(points * (1 - self.days_late(author, upload) / 10), 2)

        uploads = [upload for upload in self.seen(author) if not upload.draft]
        on_time = [upload for upload in uploads if not self.days_late(author, upload)]
        return max(map(earns, uploads if self.best else on_time[-1:] + uploads[-1:]), default=0)

    # What the LMS gives out.

    def download(self, time, models):
        files, manifest = {}, ""
        for author in self.authors:
            for upload in self.in_download(author, time):
                named = {self.file_name: upload.model, "net_b.keras": upload.other_model}
                for place, (name, model) in enumerate(named.items()):
                    if model:
                        files[self._path(author, upload, place) + name] = models[model]
                manifest += f"submission_{self._receipt(author, upload)}:\n  :submitters:\n"
                for person in author.members:
                    manifest += (
                        f"  - :name: {json.dumps(person.name)}\n    :email: {person.email}\n"
                    )
                manifest += f"  :created_at: {upload.when.replace(tzinfo=ZONE).isoformat(' ')}\n"
        if self.system == "gradescope":
            files["submission_metadata.yml"] = manifest.encode()
        return files

    def _receipt(self, author, upload):
        minutes = (upload.when - self.due) // timedelta(minutes=1)
        return 900_000 + 20 * minutes + 2 * self.authors.index(author)

    def _path(self, author, upload, place):
        first, when, receipt = author.members[0], upload.when, self._receipt(author, upload)
        match self.system:
            case "moodle":
                number = 4000 + self.authors.index(author) if author.team else first.number
                return f"{author.team or first.name}_{number}_assignsubmission_file/"
            case "canvas":
                name = author.team.replace(" ", "_") or "".join(filter(str.isalpha, first.sortable))
                late = "_LATE" * (when > (author.extension or self.due))
                return f"{name.lower()}{late}_{first.number}_{receipt + place}_"
            case "blackboard":
                return f"Lab 1_{first.username}_attempt_{when:%Y-%m-%d-%H-%M-%S}_"
            case "brightspace":
                clock = f"{when:%b} {when.day}, {when:%Y} {int(f'{when:%I%M}')} {when:%p}"
                return f"{first.number + 20000}-63001 - {first.name} - {clock}/"
            case "gradescope":
                return f"submission_{receipt}/"
        return f"{author.team or first.username}/"

    @property
    def exports_to(self):
        return self.system if self.system in SYSTEMS[:4] else "blackboard"

    def sheet(self, time):
        """The LMS's grade sheet. Every row has the person's user name or number in it."""
        pairs = [(author, person) for author in self.authors for person in author.members]
        match self.exports_to:
            case "moodle":
                return self._worksheet(pairs, time)
            case "canvas":
                header = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Blobs (12)"]
                rows = [
                    [p.sortable, p.number, f"s{p.number}", p.username, "A", ""] for _, p in pairs
                ]
                return [header, ["    Points Possible", "", "", "", "", "10.00"], *rows]
            case "brightspace":
                column = "Blobs Points Grade <Numeric MaxPoints:10>"
                header = ["Username", "Last Name", "First Name", column, "End-of-Line Indicator"]
                return [
                    header,
                    *([f"#{p.username}", *p.sortable.split(", "), "", "#"] for _, p in pairs),
                ]
        header = ["Last Name", "First Name", "Username", "Blobs [Total Pts: 10 Score] |77"]
        return [header, *([*p.sortable.split(", "), p.username, ""] for _, p in pairs)]

    def roster(self, time):
        if self.system == "moodle" or not self.authors[0].team:
            return self.sheet(time)
        rows = ([p.name, p.username, p.email, a.team] for a in self.authors for p in a.members)
        return [["Name", "Username", "Email", "Group"], *rows]

    def _worksheet(self, pairs, time):
        def shown(moment):
            return f"{moment:%A, %d %B %Y, %I:%M %p}"

        teams = bool(self.authors[0].team)
        header = ["Identifier", "Full name", "Email address", "Status", *["Group"] * teams, "Grade"]
        header += ["Maximum Grade", "Grade can be changed", "Last modified (submission)"]
        rows = [[*header, "Last modified (grade)", "Feedback comments"]]
        for author, person in pairs:
            status, when = "No submission", "-"
            for upload in self.in_download(author, time):
                status = "Draft (not submitted)" if upload.draft else "Submitted for grading"
                when = shown(upload.when)
            if author.extension:
                status += f" - Extension granted until: {shown(author.extension)}"
            who = f"Participant {person.number}", person.name, person.email
            rows.append([*who, status, *[author.team] * teams, "", "10.00", "Yes", when, "-", ""])
        return rows
