import csv
import io
import zipfile
from dataclasses import replace
from datetime import datetime

import pytest
from openpyxl import load_workbook

from grader.base.errors import UsageError
from grader.gradebook.standing import Override, Standing
from grader.lms import ExportRequest, export
from grader.roster.student import Student
from grader.scoring.result import Result
from grader.tables.rows import write_csv
from tests.grading.toy import DEADLINE, Toy
from tests.intake.downloads import Person, as_csv, canvas_gradebook, moodle_worksheet, people

CLASS = people(9)
VERDICTS = [("passed", 10), ("failed", 3.25), ("invalid", 0), ("review", None), ("error", None)]
VERDICTS += [("missing", 0), ("missing", 0), ("passed", 8)]
EARLIER = {3: "7", 6: "5"}


def standing(student, status="passed", score=10):
    return Standing(student, Result(status, score, 10), score)


def standings(system):
    def student(p):
        if system == "blackboard":
            return Student(p.username, p.name, system, p.username, p.username)
        name = p.sortable.replace(", ", "").lower() if system == "canvas" else p.name
        return Student(f"{name}_{p.number}", p.name, system, str(p.number))

    return [standing(student(p), *verdict) for p, verdict in zip(CLASS, VERDICTS, strict=False)]


def read(path, encoding="utf-8-sig", delimiter=","):
    text = io.StringIO(path.read_bytes().decode(encoding), newline="")
    return list(csv.reader(text, delimiter=delimiter))


@pytest.fixture
def run(tmp_path):
    toy = Toy.start(tmp_path / "course", None)
    toy.edit("", DEADLINE)
    assignment = toy.course.assignment("blobs")

    def run(system, rows=None, everyone=None, delimiter=",", encoding="utf-8-sig", **options):
        if sheet := rows and tmp_path / "sheet.csv":
            sheet.write_bytes(as_csv(rows, encoding, delimiter=delimiter))
        everyone, out = everyone or standings(system), tmp_path / "out"
        request = ExportRequest(assignment, everyone, out, lambda s: s.student.id, sheet, **options)
        return export(system, request)

    return run


def marks(done, index=-1, **options):
    """The exported marks, by the student's place in `CLASS`."""
    found = {}
    for row in read(done.files[0], **options)[1:]:
        for p in CLASS:
            if {str(p.number), f"Participant {p.number}", p.username, f"#{p.index}"} & set(row):
                found[p.index] = row[index]
    return found


def test_moodle_gets_only_the_rows_with_a_mark_and_no_comments(run):
    done = run("moodle", moodle_worksheet(CLASS, EARLIER))
    new = {0: "100", 1: "32.5", 2: "0", 5: "0", 7: "80"}
    expected = moodle_worksheet([CLASS[i] for i in new], new)
    assert read(done.files[0]) == [row[:-1] for row in expected]
    listed = "\n".join(done.skipped)
    for words in ("_4003: no mark", "_4004: no mark", "_4006: `5` was kept", "10 points to 100"):
        assert words in listed
    assert "grades.csv first" in done.skipped[-2] and "Tick 'Allow updating" in done.skipped[-2]
    assert "feedback.zip last" in done.skipped[-1]


@pytest.mark.parametrize(
    ("status", "time"),
    [
        ("Submitted for grading", "Thursday, 4 March 2027, 5:05 PM"),
        ("No submission - Extension granted until: Friday, 20 March 2099, 11:59 PM", "-"),
    ],
)
def test_no_zero_where_moodle_has_or_awaits_work(run, status, time):
    rows = moodle_worksheet(CLASS)
    rows[6][3], rows[6][7] = status, time
    assert marks(run("moodle", rows), 4) == {0: "100", 1: "32.5", 2: "0", 6: "0", 7: "80"}


def test_no_full_mark_for_late_work_or_a_draft_that_was_checked_without_the_worksheet(run):
    rows = moodle_worksheet(CLASS[:3], time="Thursday, 4 March 2027, 5:05 PM")
    rows[1][7], rows[2][3] = "Tuesday, 30 March 2027, 5:05 PM", "Draft (not submitted)"
    everyone = standings("moodle")[:3]
    assert marks(run("moodle", rows, everyone), 4) == {2: "0"}
    dated = [replace(s, submitted=datetime(2027, 3, 4, 17, 5)) for s in everyone]
    dated[0] = replace(dated[0], submitted=datetime(2027, 3, 30, 17, 5))
    assert marks(run("moodle", rows, dated), 4) == {0: "100", 1: "32.5", 2: "0"}


def test_five_thousand_students(run):
    everyone = [Person(i, f"Student{i} Quill", "empty", {}) for i in range(5000)]
    graded = [
        standing(Student(f"{p.name}_{p.number}", p.name, "moodle", str(p.number))) for p in everyone
    ]
    rows = read(run("moodle", moodle_worksheet(everyone), graded).files[0])
    assert [row[4] for row in rows[1:]] == ["100"] * 5000


def test_moodle_in_german(run):
    rows = [["ID", "Vollständiger Name", "Bewertung", "Bestwertung"]]
    rows += [[f"Teilnehmer/in{p.number}", p.name, "", "10,00"] for p in CLASS[:2]]
    assert read(run("moodle", rows).files[0])[2] == [
        "Teilnehmer/in4001",
        "Ana Silva",
        "3,25",
        "10,00",
    ]


def test_moodle_feedback_is_named_as_moodle_splits_it(run):
    odd = standing(Student("x_9", "../.a_b", "moodle", "9"))
    done = run("moodle", everyone=[*standings("moodle"), odd, standing(Student("by mail"))])
    [path] = done.files
    with zipfile.ZipFile(path) as archive:
        pages = {name: archive.read(name).decode() for name in archive.namelist()}
    assert len(pages) == 7
    for name, page in pages.items():
        _, number, *rest = name.split("_")
        assert rest == ["assignsubmission", "file", "/feedback.html"]
        assert page.endswith(f"_{number}") and name[0].isalnum() and name.count("/") == 1
    assert "--sheet" in done.skipped[-2] and done.skipped[-1].startswith("by mail")


@pytest.mark.parametrize("name", ["Team Red", "G1"])
def test_a_moodle_team_gives_each_member_its_mark(run, name):
    rows = [["Identifier", "Group", "Grade", "Maximum grade"], ["Participant 57", "Blue", "", "10"]]
    rows += [[f"Participant {number}", name, "", "10"] for number in (1, 2)]
    team = standing(Student(f"{name}_57", name, "moodle", "57"))
    exported = read(run("moodle", rows, [team]).files[0])[1:]
    assert [(row[0], row[2]) for row in exported] == [(f"Participant {n}", "10") for n in (1, 2)]


def test_a_locked_grade_is_listed(run):
    rows = moodle_worksheet(CLASS)
    rows[1][6] = "No"
    done = run("moodle", rows)
    assert 0 not in marks(done)
    assert any("locked" in line for line in done.skipped)


def test_canvas_gets_the_identity_columns_and_one_assignment(run):
    done = run("canvas", canvas_gradebook(CLASS, EARLIER | {7: "EX"}))
    assert read(done.files[0])[:2] == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Blobs (12)"],
        ["    Points Possible", "", "", "", "", "20.00"],
    ]
    assert marks(done) == {0: "20", 1: "6.5", 2: "0", 5: "0"}


def test_canvas_in_portuguese(run):
    rows = canvas_gradebook(CLASS)
    rows[2][0], rows[2][6] = "    Pontos possíveis", "20,00"
    assert marks(run("canvas", rows, delimiter=";"), delimiter=";")[1] == "6,5"


def test_a_maximum_that_is_not_known_is_asked_for(run):
    rows = canvas_gradebook(CLASS)
    for sheet in (None, [rows[0], *rows[3:]]):
        with pytest.raises(UsageError, match="--out-of"):
            run("canvas", sheet)
        assert marks(run("canvas", sheet, out_of=50))[1] == "16.25"
    with pytest.raises(UsageError, match="out of 20, not 50"):
        run("canvas", rows, out_of=50)
    with pytest.raises(UsageError, match="above 0"):
        run("canvas", out_of=0)


def test_the_column_is_never_guessed_among_several(run):
    rows = canvas_gradebook(CLASS, title="Lab 3")
    with pytest.raises(UsageError, match=r"--column.*Quiz 1.*Lab 3"):
        run("canvas", rows)
    assert marks(run("canvas", rows, column="lab 3"))[0] == "20"


@pytest.mark.parametrize("title", ["Blobs", "Lab 7: Blobs"])
def test_other_marks_are_replaced_only_in_a_named_column(run, title):
    assert marks(run("canvas", canvas_gradebook(CLASS, {0: "20.00"}, title)))[0] == "20"
    rows = canvas_gradebook(CLASS, {0: "1"}, title)
    with pytest.raises(UsageError, match=r"holds other marks.*--column"):
        run("canvas", rows)
    assert "silvaana_4000: 20 replaces 1." in run("canvas", rows, column=title).skipped


@pytest.mark.parametrize("title", ["Lab 7: Blobs MLP", "Blobs and trains", "Steam engines"])
def test_a_column_that_fits_another_assignment_is_not_taken(run, title):
    rows = [row[:5] + row[6:] for row in canvas_gradebook(CLASS, title=title)]
    assert marks(run("canvas", rows, titles={"blo": "", "mlp-2": ""}))[0] == "20"
    with pytest.raises(UsageError, match="--column"):
        run("canvas", rows, titles={"blobs-mlp": "", "trains": "Steam engines"})


def test_canvas_teams_give_their_other_members_no_zero(run):
    everyone = standings("canvas")
    everyone[0] = standing(Student("teamred_4000", "Ana Silva", "canvas", "4000"))
    assert marks(run("canvas", canvas_gradebook(CLASS), everyone)) == {
        0: "20",
        1: "6.5",
        2: "0",
        7: "16",
    }


@pytest.mark.parametrize("sheet", [None, canvas_gradebook(CLASS)])
@pytest.mark.parametrize("cause", ["unmatched", "held"])
def test_no_zero_while_work_is_unmatched_or_held(run, sheet, cause):
    everyone = standings("canvas") + [standing(Student("wiz88"))] * (cause == "unmatched")
    done = run("canvas", sheet, everyone, out_of=20, undecided=cause == "held")
    assert marks(done) == {0: "20", 1: "6.5", 7: "16"}
    assert any(line.startswith("Zeros left out") for line in done.skipped)


def test_a_file_sent_by_mail_takes_the_row_from_an_empty_folder(run):
    everyone = [*standings("moodle"), standing(Student(CLASS[5].name))]
    assert marks(run("moodle", moodle_worksheet(CLASS), everyone), 4)[5] == "100"


def test_a_mark_set_by_hand_is_exported(run):
    reviewed = replace(standings("moodle")[3], score=9, override=Override(9, "Seen", False))
    assert marks(run("moodle", moodle_worksheet(CLASS), [reviewed]), 4) == {3: "90"}


@pytest.mark.parametrize("system", ["moodle", "canvas", "blackboard", "brightspace", "xlsx"])
def test_an_override_that_predates_a_newer_file_stops_the_export(run, system, tmp_path):
    stale = replace(standings(system)[0], score=3, override=Override(3, "For now", True))
    with pytest.raises(
        UsageError, match=r"(?s)3 predates a newer file, which is worth 10.*--clear"
    ):
        run(system, everyone=[stale])
    assert not (tmp_path / "out").exists()


def test_blackboard_keeps_its_own_file_form(run):
    header = ["Last Name", "First Name", "Username", "Blobs [Total Pts: 50 Score] |55123"]
    rows = [[*header, "Quiz [Total Pts: 5 Score] |7"]]
    rows += [[*p.sortable.split(", "), p.username, "Needs Grading", "4"] for p in CLASS[:6]]
    done = run("blackboard", rows, standings("blackboard")[:6], "\t", "utf-16")
    assert done.files[0].suffix == ".xls"
    assert read(done.files[0], "utf-16", "\t")[0] == header
    assert marks(done, encoding="utf-16", delimiter="\t") == {0: "50", 1: "16.25", 2: "0"}


def test_brightspace_matches_by_name_and_leaves_namesakes_blank(run):
    item = "Blobs Points Grade <Numeric MaxPoints:20 Weight:5>"
    header = ["OrgDefinedId", "Last Name", "First Name", item, "End-of-Line Indicator"]
    rows = [[*header[:3], "Quiz Points Grade", *header[3:]]]
    rows += [[f"#{p.index}", *p.sortable.split(", "), "4", "", "#"] for p in CLASS]
    done = run("brightspace", rows)
    assert read(done.files[0])[0] == header
    assert marks(done, 3) == {7: "16"}
    assert [line.split(":")[0] for line in done.skipped if "could be" in line] == [
        "Ana Silva_4000",
        "Ana Silva_4001",
    ]


@pytest.mark.parametrize(
    ("system", "last"),
    [
        ("canvas", ["'=1+1 Formula", "4007", "", "", "", "8"]),
        ("blackboard", ["u_7", "8"]),
        ("brightspace", ["", "u_7", "8", "#"]),
    ],
)
def test_without_a_sheet_the_ungraded_and_the_missing_get_no_row(run, system, last):
    everyone = standings(system)
    if system == "brightspace":
        with pytest.raises(UsageError, match="--sheet"):
            run(system)
        everyone = [
            replace(s, student=replace(s.student, username=p.username))
            for p, s in zip(CLASS, everyone, strict=False)
        ]
        assert "out of 10." in " ".join(run(system, everyone=everyone).skipped)
    done = run(system, everyone=everyone, out_of=10)
    assert (list(marks(done)), read(done.files[0])[-1]) == ([0, 1, 2, 7], last)


@pytest.mark.parametrize(
    ("system", "rows", "cause"),
    [
        ("moodle", canvas_gradebook(CLASS), "not Moodle's grading worksheet"),
        ("moodle", moodle_worksheet(people(20)[12:]), "None of the graded students"),
        ("moodle", moodle_worksheet(CLASS, maximum="Fail, Pass"), "not out of a number"),
        ("blackboard", [["Username"], ["u_0"]], "no column"),
    ],
)
def test_the_wrong_sheet(run, system, rows, cause):
    with pytest.raises(UsageError, match=cause):
        run(system, rows)


def test_a_workbook_keeps_text_as_text(run):
    everyone = [*standings("moodle"), standing(Student("bell\a", number="007"))]
    rows = list(load_workbook(run("xlsx", everyone=everyone).files[0]).active.rows)
    assert [row[3].value for row in rows[1:]] == [*(score for _, score in VERDICTS), 10]
    assert (rows[8][1].value, rows[8][1].data_type) == ("=1+1 Formula", "s")
    assert rows[9][-1].value == "007"


def test_a_csv_keeps_text_as_text(tmp_path):
    write_csv(tmp_path / "a.csv", ["a"] * 6, [["=1", " @x", "-1", -1.5, None, 'Zoë,\n"']])
    assert read(tmp_path / "a.csv")[1] == ["'=1", "' @x", "'-1", "-1.5", "", 'Zoë,\n"']


def test_a_mark_in_words_is_replaced_only_in_a_named_column(run):
    with pytest.raises(UsageError, match="holds other marks"):
        run("canvas", canvas_gradebook(CLASS, {2: "B+"}))
    done = run("canvas", canvas_gradebook(CLASS, {2: "B+"}), column="Blobs")
    assert any(line.endswith("_4002: 0 replaces B+.") for line in done.skipped)


def test_a_mark_in_moodles_worksheet_is_replaced_and_listed(run):
    done = run("moodle", moodle_worksheet(CLASS, {2: "70.00"}))
    assert any(line.endswith("_4002: 0 replaces 70.00.") for line in done.skipped)


@pytest.mark.parametrize("guess", ["cp1250", "cp1251", "cp1252"])
def test_a_sheet_keeps_its_bytes_whichever_code_page_is_guessed(run, monkeypatch, guess):
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": guess})
    rows = canvas_gradebook([replace(CLASS[0], name="Łukasz Żółć")], title="Ćwiczenie: Blobs")
    [path] = run("canvas", rows, standings("canvas")[:1], encoding="cp1250").files
    header, _, row = read(path, "cp1250")
    assert (header[-1], row[0], row[-1]) == ("Ćwiczenie: Blobs (12)", "Żółć, Łukasz", "20")


def test_no_old_mark_where_moodle_shows_newer_work(run):
    rows = moodle_worksheet(CLASS[:2], time="Thursday, 4 March 2027, 5:05 PM")
    rows[1][7] = "Friday, 5 March 2027, 9:00 AM"
    checked = [replace(s, submitted=datetime(2027, 3, 4, 17, 5)) for s in standings("moodle")[:2]]
    assert marks(run("moodle", rows, checked), 4) == {1: "32.5"}
