"""What waits for the instructor's decision in one assignment, and dismissing an item of it."""

from dataclasses import dataclass
from datetime import datetime

from grader.base.errors import Refusal, UsageError
from grader.course import Course
from grader.exercises.answers import NotebookCell, read_notebook
from grader.gradebook import Answer, Book, journal, lock, open_gradebook
from grader.gradebook.standing import Standing
from grader.grading.publish import Publisher, class_notes
from grader.grading.standings import ClassList, no_garbage_collection
from grader.report.attention import Topic, name_identical_files, topics
from grader.roster.questions import Choice, Question

_DISMISSED = Choice("dismissed", "Dismissed")


@dataclass(frozen=True)
class Attention:
    standings: dict[str, Standing]
    questions: list[Question]
    topics: list[Topic]
    extensions: dict[str, datetime]
    """The due dates that the instructor gave, by student."""

    @property
    def count(self) -> int:
        return len(self.questions) + sum(len(topic.items) for topic in self.topics)


@no_garbage_collection()
def attention(course: Course, assignment: str) -> Attention:
    """The same items that the overview lists."""
    with open_gradebook(course) as database:
        return _attention(ClassList(Book(database, assignment), course.assignment(assignment)))


def dismiss(course: Course, assignment: str, key: str) -> None:
    """Take an item off the list without changing a mark. `undo` brings it back."""
    spec = course.assignment(assignment)
    with open_gradebook(course) as database, lock(course, "reports"):
        book = Book(database, assignment)
        earlier = ClassList(book, spec)
        items = (i for t in _attention(earlier).topics if not t.blocks_marks for i in t.items)
        if (item := next((item for item in items if item.key == key), None)) is None:
            raise UsageError("That item is no longer on the list.")
        with database.transaction():
            journal.begin(database, journal.Action.of("serve", (assignment,), course, None))
            question = Question(key, "", item.students, (_DISMISSED,))
            book.answers.put(key, Answer(question, _DISMISSED.value))
        Publisher(course, spec, None).publish(ClassList(book, spec), (), ())


def notebook_of(course: Course, assignment: str, student: str) -> list[NotebookCell]:
    """The student's notebook that counts. It is empty if they have none that can be read."""
    with open_gradebook(course) as database:
        parts = ClassList(Book(database, assignment), course.assignment(assignment)).parts(student)
        attempt = parts["notebook"][1].attempt if "notebook" in parts else None
        if attempt is None or attempt.parts["notebook"].refusal:
            return []
        try:
            return read_notebook(database.documents.path(attempt.file_hash).read_bytes())
        except Refusal:
            return []


def _attention(classlist: ClassList) -> Attention:
    book, people, everyone = classlist.book, classlist.people, classlist.standings()
    pairs = name_identical_files(book.similarity.get() or [], everyone)
    notes = list(class_notes(classlist, everyone))
    extensions = book.extensions.all().values()
    return Attention(
        {standing.student.id: standing for standing in everyone},
        classlist.questions(),
        topics(book.assignment, everyone, notes, pairs, people.answers),
        {owner: e.due for e in extensions if (owner := people.owner(e.student))},
    )
