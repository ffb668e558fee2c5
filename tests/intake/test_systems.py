from datetime import UTC, datetime
from functools import partial

import pytest

from grader.base.errors import UsageError
from grader.roster.student import Student
from tests.intake import downloads
from tests.intake.downloads import FAULTS, outline, people, tarred, unzipped, zipped

CLASS = people(34)
M = outline(0)
SYSTEMS = {
    "moodle": downloads.moodle,
    "moodle before 4.1": partial(downloads.moodle, ending="_/"),
    "moodle flat": partial(downloads.moodle, ending="_"),
    "moodle anonymous": partial(downloads.moodle, anonymous=True),
    "canvas": downloads.canvas,
    "blackboard": downloads.blackboard,
    "brightspace": downloads.brightspace,
    "brightspace flat": partial(downloads.brightspace, joint=" - "),
    "gradescope": downloads.gradescope,
    "forms": downloads.forms,
}


def tag(submission):
    path = submission.file.path
    members = {p.name: p.read_bytes() for p in path.glob("*")} or unzipped(path.read_bytes())
    return members["model.weights.h5"][8:].decode()


def ids(intake):
    return [submission.student.id for submission in intake.submissions]


@pytest.mark.parametrize("form", ["folder", "zip", "zip from a Mac", "enclosed", "tar"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_everyone_gets_their_own_model(take, system, form):
    everyone = CLASS[1:] if system == "forms" else CLASS  # Forms cannot tell namesakes apart.
    files = SYSTEMS[system](everyone)
    if form == "enclosed":
        files = {f"Downloads/Lab 3/{name}": content for name, content in files.items()}
    if system == "forms":
        take = partial(take, answers={"forms-names": "same"})
    if form == "tar":
        intake = take(tarred(files), "download.tgz")
    else:
        name = "download" if form == "folder" else "download.zip"
        intake = take(files, name, flagged=form != "zip from a Mac")

    assert intake.layout == system.split()[0]
    handed_in = [s for s in intake.submissions if s.file]
    assert len({s.student.id for s in handed_in}) == len(handed_in)
    assert len(handed_in) == sum(p.way != "empty" for p in everyone)
    models = {
        int(tag(s)): s.student for s in handed_in if not s.refusal and "lab." not in s.file_name
    }
    assert sorted(models) == [p.index for p in everyone if p.way not in FAULTS]
    for index, student in models.items():
        person = CLASS[index]
        assert student.lms_id in ("", str(person.number), person.username)
        assert student.name == person.name or system in ("canvas", "moodle anonymous")
    assert all("outside path" in line for line in intake.unassigned)


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_late_batch_of_one_has_the_same_id(take, system):
    whole = take(SYSTEMS[system](CLASS), "all.zip")
    [alone] = take(SYSTEMS[system](CLASS[5:6]), "late.zip").submissions
    assert alone.student in [submission.student for submission in whole.submissions]


def test_an_empty_folder_is_a_student_without_a_file(take):
    files = {"Bo_2_assignsubmission_file": None, "Cy_3_assignsubmission_file/.DS_Store": b"0"}
    intake = take(files, "d.zip")
    assert [(s.student.name, s.file) for s in intake.submissions] == [("Bo", None), ("Cy", None)]


def test_what_belongs_to_nobody_is_listed(take):
    intake = take(downloads.moodle(CLASS[:2]) | {"stray.keras": M, "x/notes.txt": b""}, "d.zip")
    assert ids(intake) == ["Ana Silva_4000", "Ana Silva_4001", "stray"]
    assert [line.partition(":")[0] for line in intake.unassigned] == ["x/notes.txt"]


def test_moodle_teams_and_typed_text(take):
    intake = take(
        {
            "Team Red_57_assignsubmission_file/net.keras": M,
            "Team Red_57_assignsubmission_onlinetext/onlinetext.html": b"<p>Here</p>",
            "Default group_assignsubmission_file/net.keras": M,
            "Bo_2_assignsubmission_onlinetext/onlinetext.html": b"<p>On my Drive</p>",
        }
    )
    assert ids(intake) == ["Bo_2", "Default group", "Team Red_57"]
    assert [s.refusal and s.refusal.code for s in intake.submissions] == ["no-file", None, None]


def test_canvas_flags(take):
    names = ("bo_LATE_7_1_n.keras", "cy_8_2_n_1_20_x.keras", "LATE_anon_aB3xZ_3_n.keras")
    intake = take(dict.fromkeys(names, M) | {"di_9_link.html": b"<html>"})
    assert [(s.student.id, s.late, s.file_name) for s in intake.submissions] == [
        ("anon_aB3xZ", True, "n.keras"),
        ("bo_7", True, "n.keras"),
        ("cy_8", False, "n_1_20_x.keras"),
        ("di_9", False, "link.html"),
    ]
    assert [s.receipt for s in intake.submissions] == ["3", "1", "2", ""]


@pytest.mark.parametrize(
    ("build", "times"),
    [
        (downloads.blackboard, ["2027-04-01-00-05-00", "2027-03-04-17-05-00"]),
        (downloads.brightspace, ["Apr 1, 2027 1205 AM", "Mar 4, 2027 505 PM"]),
        (downloads.brightspace, ["1 de abril de 2027 0005", "4 de março de 2027 1705"]),
        (downloads.brightspace, ["1 April 2027 0005", "4 March 2027 1705"]),
    ],
)
def test_attempts_come_oldest_first(take, build, times):
    intake = take(build(CLASS[:1], times[0]) | build(CLASS[:1], times[1]))
    assert len(set(ids(intake))) == 1
    assert [s.submitted for s in intake.submissions] == [
        datetime(2027, 3, 4, 17, 5),
        datetime(2027, 4, 1, 0, 5),
    ]


def test_a_date_that_cannot_be_read_is_reported(take):
    intake = take(downloads.brightspace(CLASS[:1], "4 Brumaire 2027 1705"))
    assert intake.submissions[0].submitted is None
    assert "4 Brumaire 2027 1705" in intake.unassigned[0]


def test_gradescope_gives_each_of_a_team_the_file(take):
    manifest = (
        b"submission_1:\n  :submitters:\n  - {':name': Bo, ':sid': 007, ':email': Bo@example.edu}\n"
        b"  - {':name': Cy, ':email': cy@example.edu}\n  :x: &1 2027-03-04 09:05:09.0 -08:00\n"
        b"  :created_at: *1\n  :results: {score: 0, extra_data: {status: error}}\n"
    )
    intake = take({"submission_metadata.yml": manifest, "submission_1/n.keras": M})
    assert ids(intake) == ["bo@example.edu", "cy@example.edu"]
    assert intake.submissions[0].student.number == "007"
    assert intake.unassigned[0].startswith("bo@example.edu and cy@example.edu: the score in")
    assert {s.submitted for s in intake.submissions} == {datetime(2027, 3, 4, 17, 5, 9, tzinfo=UTC)}
    with pytest.raises(UsageError, match=r"submission_metadata\.yml cannot be read"):
        take({"submission_metadata.yml": b"a: [", "submission_1/n.keras": M})


@pytest.mark.parametrize(
    ("second", "namesakes"),
    [
        ("net - Ana Silva (1)", {"Ana Silva", "Ana Silva (1)"}),
        ("trains - Ana Silva", {"net - Ana Silva", "trains - Ana Silva"}),
    ],
)
def test_forms_namesakes_are_told_by_the_roster_or_asked_about(take, second, namesakes):
    files = {"net - Ana Silva.keras": M, f"{second}.keras": outline(1), "net - Bo Lind.keras": M}
    unclear = take(files)
    [question] = unclear.questions
    assert (ids(unclear), len(unclear.waiting)) == (["Bo Lind"], 2)
    one, two = ([Student(f"a{n}", "Ana Silva") for n in range(size)] for size in (1, 2))
    for known in ({"roster": one}, {"answers": {question.key: "same"}}):
        assert ids(take(files, **known)) == ["Ana Silva", "Bo Lind"]
    for known in ({"roster": two}, {"answers": {question.key: "different"}}):
        assert set(ids(take(files, **known))) == {*namesakes, "Bo Lind"}


def test_names_that_are_canvas_names_only_if_the_instructor_says_so(take):
    teams = ["project_101_3108", "project_102_3109"]
    files = {f"{team}_{88413 + i}_net.keras": M for i, team in enumerate(teams)}
    [question] = take(files).questions
    assert ids(take(files, answers={question.key: teams[0]})) == teams
    assert ids(take(files, roster=[Student("bo", group="Project 102")])) == teams
    assert take(files, answers={question.key: "none"}).layout == "plain"


def test_a_student_number_is_no_canvas_attachment(take):
    roster = [Student(number, number=number) for number in ("20231234", "20231235")]
    intake = take({f"blatt_3_{row.id}_net.keras": M for row in roster}, roster=roster)
    assert (intake.layout, len(set(ids(intake)))) == ("plain", 2)


def test_an_unclear_canvas_download_waits_inside_a_folder_too(take):
    intake = take({"submissions.zip": zipped({"owls_101_3108_88413_net.keras": M})})
    assert (intake.submissions, len(intake.waiting), len(intake.questions)) == ((), 1, 1)


@pytest.mark.parametrize(
    "names",
    [
        ["Ana - Lab 3.keras", "Bo - Lab 3.keras"],
        ["Ana - trains.keras"],
        ["ana_2027_10_12_final.keras", "bo_2027_10_12_final.keras"],
        ["ana/model_2027_10_12_a.keras"],
        ["ana/net - second try.keras"],
    ],
)
def test_names_that_only_look_like_an_lms(take, names):
    intake = take(dict.fromkeys(names, M))
    assert (intake.layout, len(intake.submissions)) == ("plain", len(names))


def test_downloads_inside_a_folder(take):
    first, second = downloads.moodle(CLASS[:3]), downloads.moodle(CLASS[3:5])
    assert len(take({"a.zip": zipped(first)}).submissions) == 3
    assert len(take({"a.zip": zipped(first), "b.zip": zipped(second)}).submissions) == 5
    both = {f"a/{k}": v for k, v in first.items()} | {f"b/{k}": v for k, v in second.items()}
    assert len(take(both).submissions) == 5


def test_a_students_folder_or_file_out_of_a_download(take):
    assert ids(take({"net2.keras": M}, "Bo_2_assignsubmission_file")) == ["Bo_2"]
    assert ids(take(M, "bo_7_1_n.keras")) == ["bo_7"]
    files = {"Bo_2_assignsubmission_file/net2.keras": M}
    assert ids(take(files, at=files)) == ["Bo_2"]


def test_the_majority_decides_the_layout(take):
    papers = dict.fromkeys(["a.txt", "b.csv", "c.pdf"], b"")
    assert take(papers | {"bo_7_1_n.keras": M}).layout == "canvas"
    files = dict.fromkeys([*(f"{name}.keras" for name in "abcd"), *downloads.moodle(CLASS[:1])], M)
    assert len(take(files).submissions) == 5


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("山田", "utf-8"), ("João Conceição", "cp850"), ("Jiří Dvořák", "cp852"), ("李明", "gbk")],
)
def test_a_zip_that_does_not_say_how_its_one_name_is_encoded(take, name, encoding):
    raw = name.encode(encoding)
    stand_in = "?" * len(raw)
    content = zipped({f"{stand_in}.keras": M, "bo.keras": M}).replace(stand_in.encode(), raw)
    assert set(ids(take(content, "class.zip"))) == {name, "bo"}


@pytest.mark.parametrize(("attachment", "alternatives"), [(501, 0), (901, 1)])
def test_the_asked_for_name_does_not_beat_a_later_canvas_upload(take, attachment, alternatives):
    files = {"bo_31_500_trains.keras": M, f"bo_31_{attachment}_better.keras": outline(1)}
    [submission] = take(files, assignment="trains").submissions
    assert len(submission.alternatives) == alternatives
