"""One person is one person, and two are two."""

import random

import pytest

from grader.roster import (
    Directory,
    enrol,
    folder_questions,
    identify,
    link,
    match,
    merged,
    read_roster,
    same_person,
)
from grader.roster.student import Student
from tests.intake.downloads import as_csv

MARA = Student(
    "mquill", "Mara Quill", username="mquill", email="mara.q@example.edu", number="020271"
)
TOM = Student("tr", "Tom Reed", username="tr", email="tom@example.edu", number="3")
LI = Student("li", "Li Chen", username="li", email="chen@example.edu", number="20273")
CLASS = [MARA, TOM, LI]


def numbered(system, name, number):
    return Student(f"{name}_{number}", name, system, str(number))


def held(found):
    return {identity for question in found.questions for identity in question.students}


@pytest.fixture
def roster(tmp_path):
    def roster(text):
        (path := tmp_path / "roster.csv").write_bytes(as_csv(r.split(",") for r in text.split(";")))
        return read_roster(path)

    return roster


@pytest.mark.parametrize(
    "student",
    [
        *map(Student, ["MQUILL", "20271", "0020271", "lab-3-mquill", "neural-nets-mquill"]),
        *map(Student, ["hw2_20271_final", "mara.q@example.edu_lab3", "Quill Mara - lab 3"]),
        numbered("brightspace", "mquill Mara Quill", 20410),
        numbered("brightspace", "020271 - Mara Quill", 3),
    ],
)
def test_an_id_inside_a_longer_name(student):
    found = match([student], CLASS)
    assert (found.lines, found.questions) == ({student.id: [0]}, [])


@pytest.mark.parametrize(
    "name", ["Li Wei", "lab-3", "model_3", "Mara Quill Costa", "mquillon", "mquill_reed"]
)
def test_a_part_that_may_be_chance_is_asked_about(name):
    found = match([Student(name)], CLASS)
    assert found.lines == {} and found.held and len(found.questions) == 1


def test_github_classroom(roster):
    rows = roster("identifier,github_username,github_id,name;Mara Quill,wiz,501,;Tom Reed,w-z,502,")
    enrolment = enrol([Student("intro-nets-wiz"), Student("intro-nets-w-z")], rows)
    assert [student.name for student in enrolment.known.values()] == ["Mara Quill", "Tom Reed"]
    assert (enrolment.absent, enrolment.questions) == ([], [])


def test_a_pair_who_put_both_names_on_the_file():
    work = [Student("mquill_tr")]
    [question] = match(work, CLASS).questions
    enrolment = enrol(work, CLASS, {question.key: "mquill+tr"})
    assert (enrolment.members, enrolment.absent) == ({"mquill_tr": [MARA, TOM]}, [LI])


def test_unmatched_work_holds_the_rows_that_it_could_belong_to():
    work = [Student("tr"), numbered("moodle", "£ukasz ¯ó³æ", 11)]
    enrolment = enrol(work, CLASS)
    [question] = enrolment.questions
    assert held(enrolment) == {"mquill", "li"}
    assert enrol(work, CLASS, {question.key: "li"}).absent == [MARA]
    assert enrol(work, CLASS, {question.key: "nobody"}).questions == []
    assert enrol(work, CLASS, without_work=[work[1].id]).questions == []


def test_someone_with_another_account_holds_nobody():
    rows = [numbered("canvas", "Mara Quill", 1), numbered("canvas", "Tom Reed", 2)]
    assert match([numbered("canvas", "quillmara", 9)], rows).questions == []


def test_one_answer_settles_two_namesakes():
    rows = [Student(user, "Ana Silva", username=user) for user in ("a1", "a2")]
    work = [numbered("brightspace", "Ana Silva", n) for n in (7, 8)]
    found = match(work, rows, {match(work, rows).questions[0].key: "a2"})
    assert (found.lines, found.questions) == ({"Ana Silva_7": [1], "Ana Silva_8": [0]}, [])


def test_an_emailed_file_beside_the_students_own():
    work = [numbered("moodle", "Mara Quill", 5), Student("20271")]
    [question] = match(work, CLASS).questions
    assert {"Mara Quill_5", "20271"} <= set(question.students)
    found = match(work, CLASS, {question.key: "20271"})
    assert (found.lines, found.questions) == ({"20271": [0]}, [])


def test_a_moodle_teams_number_is_no_participants():
    rows = [numbered("moodle", "Cy Roe", 57)]
    assert match([numbered("moodle", "Team Red", 57)], rows).lines == {}
    assert match([numbered("moodle", "Participant", 57)], rows).lines == {"Participant_57": [0]}


def test_equal_ids_in_two_systems():
    canvas, moodle = numbered("canvas", "Ana", 12), numbered("moodle", "Bo", 12)
    assert not same_person(canvas, moodle)
    assert len(link({"a": [canvas], "b": [moodle]})) == 2
    assert identify([moodle], [canvas]) == {"Bo_12": "Bo_12"}
    assert identify([numbered("moodle", "Ana", 12)], [canvas]) == {"Ana_12": "Ana_12 (moodle)"}


def test_a_known_student_keeps_their_id():
    known = [numbered("moodle", "Participant", 4), Student("Ana"), Student("0071")]
    arrivals = [numbered("moodle", "Bo", 4), Student("ana"), Student("71"), Student("cy")]
    assert list(identify(arrivals, known).values()) == ["Participant_4", "Ana", "0071", "cy"]


def test_a_second_section_checked_later():
    known, arrivals = [Student("group1", section="Mon")], [Student("group1", section="Tue")]
    [question] = folder_questions(arrivals, known)
    assert identify(arrivals, known) == {}
    assert identify(arrivals, known, {question.key: "different"}) == {"group1": "Tue/group1"}
    assert identify(arrivals, known, {question.key: "same:Tue"}) == {"group1": "group1"}
    assert folder_questions(known, known) == []


def test_number_and_id(roster):
    first = roster("Number,ID,Name;1,20271,Ana Reis;2,20272,Bo Lind")
    both = merged(first, roster("Number,ID,Name;1,20281,Cy Roe;2,20282,Di Poe"))
    assert sorted(row.number for row in both) == ["20271", "20272", "20281", "20282"]
    assert match([Student("20272"), Student("1")], first).lines == {"20272": [1], "1": [0]}
    assert match([Student("1")], both).lines == {}


def test_two_sections_that_both_count_from_one(roster):
    both = merged(roster("Number,Name;1,Ana Silva"), roster("Number,Name;1,Bo Silva"))
    assert len({student.id for student in enrol([], both).absent}) == 2
    assert len(merged(both, roster("Number,Name;01,ana silva"))) == 2


def test_people_across_assignments():
    ana = [Student("Ana Silva", "Ana Silva", number=number) for number in ("0071", "71", "72")]
    twins = [numbered("moodle", "Bo Lind", n) for n in (1, 2, 3)]
    mara = numbered("moodle", "Mara Quill", 8), numbered("canvas", "quillmara", 1)
    people = link({"a": [ana[0], *twins[:2], mara[0]], "b": [ana[2], ana[1], twins[2], mara[1]]})
    assert [p for p in people if len(p) == 2] == [
        {"a": ana[0], "b": ana[1]},
        {"a": mara[0], "b": mara[1]},
    ]


@pytest.mark.parametrize(
    "text", ["mquill", "MARA QUILL", "Quill, Mara", "20271", "Mara.Q@example.edu"]
)
def test_what_an_instructor_types(text):
    assert Directory(CLASS).named(text) == [MARA]


TEAMS = "Name,Group,Section;Ana,Group 1,Mon;Bo,group 01,MON;Cy,Group 1,Tue;"
TEAMS += "Di,Team_1_12,Tue;Ed,Team_11_2,Tue"


@pytest.mark.parametrize(
    ("student", "names"),
    [
        (Student("group1", section="Mon"), ["Ana", "Bo"]),
        (Student("Tue/group01", section="Tue"), ["Cy"]),
        (numbered("moodle", "Group 1", 9), ["Ana", "Bo", "Cy"]),
        (numbered("canvas", "team_1_12", 9), ["Di"]),
        (Student("lab-3-team-11-2"), ["Ed"]),
    ],
)
def test_a_teams_members(roster, student, names):
    enrolment = enrol([student], roster(TEAMS))
    assert ([m.name for m in enrolment.members[student.id]], enrolment.questions) == (names, [])


def test_a_team_name_that_two_sections_use(roster):
    work, rows = [Student("group1")], roster(TEAMS)
    [question] = enrol(work, rows).questions
    assert question.students == ("Ana", "Bo", "Cy")
    assert match(work, rows, {question.key: "team:Tue/Group 1"}).lines == {"group1": [2]}


def test_one_member_hands_in_for_the_group(roster):
    work, rows = [Student("ana"), Student("di")], roster(TEAMS)
    assert held(match(work, rows)) == {"Bo"}
    assert match(work, rows, {"teamwork": "yes"}).lines["ana"] == [0, 1]
    assert match(work, rows, {"teamwork": "no"}).held == set()
    assert match([*work, Student("bo")], rows).questions == []


def test_a_canvas_teammate_gets_no_zero():
    names = {3107: "Mara Quill", 3109: "Cy Roe", 3110: "Di Poe"}
    rows = [numbered("canvas", name, number) for number, name in names.items()]
    work = [numbered("canvas", "quillmara", 3107), numbered("canvas", "teamred", 3109)]
    assert match(work[:1], rows).questions == []
    [question] = match(work, rows).questions
    assert question.students == ("Di Poe_3110",)
    assert match(work, rows, {question.key: "teamred_3109"}).lines["teamred_3109"] == [1, 2]


def test_no_work_reaches_a_wrong_row_and_no_owner_is_left_for_a_zero():
    rng = random.Random(0)
    first, last = ["Ana", "Bo", "Iris", "Li", "José"], ["Silva", "Lind", "Reis", "Li", "Roe"]
    forms = [
        lambda row: row.username.upper(),
        lambda row: f"lab-3-{row.username}",
        lambda row: row.number.lstrip("0"),
        lambda row: f"{row.name}_{row.number}",
        lambda row: row.email,
    ]
    vague = [lambda row: row.name, lambda row: f"mystery{row.number[::-1]}x"]
    for term in range(400):
        rows = [
            Student(
                f"u{n}",
                f"{rng.choice(first)} {rng.choice(last)}",
                username=f"user{n}",
                email=f"m{n}@example.edu",
                number=f"00{20270 + n}",
            )
            for n in range(12)
        ]
        ways = forms + vague * (term % 2)
        truth = {rng.choice(ways)(rows[i]): i for i in rng.sample(range(12), 9)}
        found = match([Student(name) for name in truth], rows)
        assert term % 2 or not found.questions
        for name, line in truth.items():
            assert found.lines.get(name, [line]) == [line]
            assert name in found.lines or line in found.held


def test_an_emailed_file_named_by_the_lms_id():
    rows = [numbered("moodle", "Ana Silva", n) for n in (4000, 4001)]
    assert match([Student("Ana Silva_4001")], rows).lines == {"Ana Silva_4001": [1]}


def test_an_answer_may_name_anyone_on_the_list():
    work = [numbered("moodle", "Team Red", 57)]
    [question] = match(work, CLASS).questions
    assert match(work, CLASS, {question.key: "Tom Reed+20273"}).lines == {"Team Red_57": [1, 2]}
    assert match(work, CLASS, {question.key: "tr+zed"}).questions == [question]


def test_repeated_rows(roster):
    assert len(roster("Name,Username,Section;Ana,a1,Mon;Ana,a1,Tue;Ana,a2,Tue")) == 2
    assert len(roster("Name;Ana Silva;Ana Silva")) == 2


def test_a_canvas_team_may_span_sections(roster):
    rows = roster("Student,ID,Section,Group;Cy Roe,9,Mon,4;Di Poe,10,Tue,4;Ed Fox,11,Tue,5")
    work = [numbered("canvas", "thenets", 9)]
    assert match(work, rows, {"teamwork": "yes"}).lines == {"thenets_9": [0, 1]}


def test_a_misread_name_does_not_give_its_lab_group_the_mark(roster):
    rows = roster("Student,ID,Section,Group;£ukasz ¯ó³æ,9,Mon,4;Di Poe,10,Mon,4")
    found = match([numbered("canvas", "żółćłukasz", 9)], rows)
    assert (found.lines, held(found)) == ({"żółćłukasz_9": [0]}, {"Di Poe_10"})


def test_two_canvas_teams_in_one_lab_group(roster):
    rows = roster("Student,ID,Section,Group;Cy Roe,9,A,4;Di Poe,10,A,4;Ed Fox,11,A,4")
    found = match([numbered("canvas", "owls", 9), numbered("canvas", "foxes", 10)], rows)
    assert (found.lines, held(found)) == ({"owls_9": [0], "foxes_10": [1]}, {"Ed Fox_11"})


def test_last_weeks_worksheet_gives_no_relative_the_mark():
    rows = [numbered("moodle", "Ana Reis", 3), numbered("moodle", "Bo Reis", 11)]
    found = match([numbered("moodle", "Ana Reis", 11)], rows)
    assert (found.lines, found.held) == ({}, {0, 1})


def test_a_canvas_team_that_is_named_for_its_members():
    rows = [numbered("canvas", "Cy Roe", 31), numbered("canvas", "Di Poe", 32)]
    assert held(match([numbered("canvas", "cyroeanddipoe", 31)], rows)) == {"Di Poe_32"}


def test_a_second_number_may_be_a_teammates():
    assert match([Student("20271_20279")], CLASS).questions


@pytest.mark.parametrize(
    ("folders", "asked"),
    [
        (("Mon", "Tue"), True),
        (("sectionA", "section_2"), True),
        (("class1", "class 2"), True),
        (("lab-A", "B"), True),
        (("week1", "late"), False),
        (("lab3", "lab3-late"), False),
    ],
)
def test_one_name_in_two_folders_that_are_checked_apart(folders, asked):
    known, arrivals = ([Student("Red", section=folder)] for folder in folders)
    assert bool(folder_questions(arrivals, known)) == asked
