"""What each system's names and sheets say."""

from datetime import datetime, timedelta

import pytest
from babel.dates import format_datetime

from grader.base.archives import Entry
from grader.lms import read_download, read_worksheet
from grader.lms.downloads import Folder, Known
from grader.lms.times import read_time
from grader.roster.student import Student
from tests.intake.downloads import as_csv

TIME = datetime(2027, 3, 4, 17, 5)


def read(*names, roster=(), answers=()):
    entries = [Entry(tuple(name.split("/")), "file") for name in names]
    generic = {"net", "model", "iris", "final", "best", "lab 3"}
    known = Known(roster, dict(answers))
    return read_download(Folder("download", entries, lambda s: s.lower() in generic, known=known))


def ids(download):
    return [upload.student.id for upload in download.uploads]


def users(*numbers):
    return [Student(f"u{number}", "Bo", "canvas", str(number)) for number in numbers]


@pytest.mark.parametrize(
    ("name", "student", "receipt", "file"),
    [
        ("team_2_3109_88414_net.keras", "team_2_3109", "88414", "net.keras"),
        ("team_1_2_3108_88413_net.keras", "team_1_2_3108", "88413", "net.keras"),
        ("project_101_3108_88413_net.keras", "project_101_3108", "88413", "net.keras"),
        ("owls_2027_3108_88413_net.keras", "owls_2027_3108", "88413", "net.keras"),
        ("group_101_3108_88413_net.keras", "group_101_3108", "88413", "net.keras"),
        ("lab_1_2_b_3108_88413_net.keras", "lab_1_2_b_3108", "88413", "net.keras"),
        ("owls_7_8_LATE_3108_88413_1_2_n.h5", "owls_7_8_3108", "88413", "1_2_n.h5"),
        ("owls_2_3108_link.html", "owls_2_3108", "", "link.html"),
        ("quillmara_3107_88412_20231234_n.h5", "quillmara_3107", "88412", "20231234_n.h5"),
        ("quillmara_3107_88412_n_100_200_a.h5", "quillmara_3107", "88412", "n_100_200_a.h5"),
    ],
)
@pytest.mark.parametrize("evidence", ["classmate", "roster", "answer"])
def test_canvas_ids_are_told_from_other_numbers(name, student, receipt, file, evidence):
    if evidence == "classmate":
        download = read(name, "lindbo_77_88000_net.keras")
    elif evidence == "roster":
        download = read(name, roster=users(student.rpartition("_")[2], 77))
    elif question := (download := read(name)).question:
        assert not download.uploads and student in [choice.value for choice in question.choices]
        download = read(name, answers={question.key: student})
    upload = download.uploads[0]
    assert (upload.student.id, upload.receipt, upload.entries[0].name) == (student, receipt, file)
    assert not download.question


def test_one_answer_settles_a_canvas_download_and_those_after_it():
    names = ["owls_101_3108_88413_net.keras", "foxes_102_3109_88420_net.keras"]
    unclear = read(*names)
    assert (ids(unclear), len(unclear.waiting), unclear.strays) == ([], 2, [])
    assert {"owls_101_3108", "foxes_102_3109"} <= set(unclear.question.students)
    answers = {unclear.question.key: "foxes_102_3109"}
    assert ids(read(*names, answers=answers)) == ["owls_101_3108", "foxes_102_3109"]
    assert ids(read("foxes_102_3109_99000_1_2_n.h5", answers=answers)) == ["foxes_102_3109"]
    assert read(*names, answers={unclear.question.key: "none"}) is None


@pytest.mark.parametrize(
    "teams",
    [
        ["team_1_3107", "team_2_3108"],  # Or else everyone would be called `team`.
        ["team_1_1_3107", "team_1_2_3108", "team_2_3109"],  # Or else user 2 would have two names.
    ],
)
def test_canvas_names_that_have_one_reading_together(teams):
    assert ids(read(*(f"{team}_{88412 + i}_net.keras" for i, team in enumerate(teams)))) == teams


def test_canvas_signs_that_leave_two_readings_settle_nothing():
    name = "project_101_3108_4100_net.keras"
    assert ids(read(name, "lindbo_77_4000_net.keras")) == ["lindbo_77"]
    assert read(name, roster=users(101, 3108)).question
    assert read("owls_2_3108_88413_n.h5", "bo_77_88000_n.h5", roster=users(2, 77)).question
    assert ids(read(name, roster=[Student("bo", group="Project 101")])) == ["project_101_3108"]


def test_canvas_files_that_all_start_with_a_student_number():
    names = [f"quillmara_{3107 + i}_{88412 + i}_{20231234 + i}_n.h5" for i in range(2)]
    names.append("lindbo_3200_88500_20231299_n.h5")
    assert not read(*names).uploads
    roster = [Student("mq", "Mara Quill")]
    assert ids(read(*names, roster=roster)) == ["quillmara_3107", "quillmara_3108", "lindbo_3200"]


def test_a_late_canvas_file_is_not_merged_with_an_earlier_one():
    uploads = read("bo_701_100_net.keras", "bo_LATE_701_120_net-1.keras").uploads
    assert [(upload.late, upload.receipt) for upload in uploads] == [(False, "100"), (True, "120")]


def test_forms_with_a_student_called_iris():
    download = read("net - Iris.keras", "net - Mara J. Quill.weights.h5")
    assert [(u.student.id, u.entries[0].name) for u in download.uploads] == [
        ("Iris", "net.keras"),
        ("Mara J. Quill", "net.weights.h5"),
    ]
    assert read("Ana - iris.keras", "Bo - iris.keras") is None
    assert read("model - final.keras", "model - best.keras") is None


def test_a_time_that_cannot_be_read_is_passed_on():
    [upload] = read("7-63001 - Bo - 4 Brumaire 2027 1705/net.keras").uploads
    assert (upload.submitted, upload.unread_time) == (None, "4 Brumaire 2027 1705")


@pytest.mark.parametrize(
    "text",
    [
        "Thursday, 4 March 2027, 5:05 PM",
        "Thursday, March 4, 2027, 5:05 p.m.",
        "Donnerstag, 4. März 2027, 17:05",
        "quinta-feira, 4 de março de 2027 às 17:05",
        "quinta, 4 mar 2027, 17:05",
        "jueves, 4 de marzo de 2027, 5:05 p. m.",
        "jeudi 4 mars 2027, 17h05",
        "Kamis, 4 Maret 2027, 17.05",
        "четверг, 4 марта 2027, 17:05",
        "2027. március 4., csütörtök, 17:05",
        "2027年 03月 4日(木曜日) 17:05",
        "2027年03月4日 星期四 下午5:05",
        "2027-03-04 17:05:00",
    ],
)
def test_a_time_in_words(text):
    assert read_time(text) == TIME


@pytest.mark.parametrize("language", ["es", "pl", "hr", "cs", "fi", "tr", "el", "it", "bn", "ko"])
def test_every_month_and_weekday(language):
    for time in (TIME + timedelta(days=23 * i, hours=i) for i in range(16)):
        for layout in ("EEEE, d MMMM y, HH:mm", "EEEE, d MMM y, h:mm a"):
            assert read_time(format_datetime(time, layout, locale=language)) == time


@pytest.mark.parametrize(
    "text", ["4/3/2027 17:05", "4 listopada 2027 17:05", "4 March 2027, 5:05 evening", "4 May 2027"]
)
def test_a_time_with_two_meanings_is_not_read(text):
    assert read_time(text) is None


@pytest.fixture
def worksheet(tmp_path):
    def worksheet(header, *rows):
        (tmp_path / "sheet.csv").write_bytes(as_csv([header.split(","), *rows]))
        return read_worksheet(tmp_path / "sheet.csv")

    return worksheet


def test_extensions_and_drafts(worksheet):
    sent, later = "Thursday, 4 March 2027, 5:05 PM", "Saturday, 20 March 2027, 11:59 PM"
    statuses = [f"Submitted for grading - Extension granted until: {later} -  - "]
    statuses += ["Draft (not submitted) -  - ", "Submitted for grading - 2 days 3 hours late"]
    rows = worksheet(
        "Identifier,Full name,Status,Grade,Maximum grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade)",
        *(
            [f"Participant {i}", "Bo", s, "", "10.00", "Yes", sent, "-"]
            for i, s in enumerate(statuses)
        ),
    )
    assert [(row.submitted, row.due, row.draft, row.unread) for row in rows] == [
        (TIME, datetime(2027, 3, 20, 23, 59), False, ""),
        (TIME, None, True, ""),
        (TIME, None, False, ""),
    ]


def test_a_worksheet_whose_headers_are_all_unknown(worksheet):
    sent, graded = "четверг, 4 марта 2027, 17:05", "пятница, 5 марта 2027, 09:00"
    opens, due = "понедельник, 1 марта 2027, 00:00", "суббота, 20 марта 2027, 23:59"

    def row(number, status, time=sent, due=""):
        person = [f"Участник{number}", f"Иван {number}", f"i{number}@example.edu", "Физика"]
        return [*person, status, opens, due, "", "5,00", "20,00", "Да", time, "", graded, "7"]

    rows = worksheet(
        ",".join("абвгдежзиклмноп"),
        row(1, "Отправлено - Оценено", due=due),
        row(2, f"Отправлено - Продлено до: {due}"),
        row(3, "Черновик (не отправлен)"),
        row(4, "Отправлено", time="4 брюмера 2027, 17:05"),
        row(5, "Набросок"),
        row(6, "Нет ответа", time="-"),
    )
    student, end = rows[0].student, datetime(2027, 3, 20, 23, 59)
    assert (student.lms_id, student.name, student.email) == ("1", "Иван 1", "i1@example.edu")
    assert [(row.submitted, row.due, row.draft, row.unread) for row in rows] == [
        (TIME, end, False, ""),
        (TIME, end, False, ""),
        (TIME, None, True, ""),
        (None, None, False, "4 брюмера 2027, 17:05"),
        (TIME, None, False, "Набросок"),
        (None, None, False, ""),
    ]


def test_another_class_list_is_no_worksheet(worksheet):
    assert worksheet("Username,Name,Year,Credits,Paid", ["ab1", "Bo", "2", "6", "Yes"]) == []


def test_the_roster_tells_where_blackboards_title_ends():
    names = [f"Lab_1_m_{user}_attempt_2027-03-01-09-00-00_net.keras" for user in ("quill", "roe")]
    roster = [Student(user, username=user) for user in ("m_quill", "m_roe", "roe")]
    assert ids(read(*names, roster=roster)) == ["m_quill", "m_roe"]
