"""The tables. To change them, append a migration; never edit one that has been released."""

MIGRATIONS: tuple[str, ...] = (
    """
    CREATE TABLE students (
        assignment TEXT NOT NULL, student TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (assignment, student)
    );
    CREATE TABLE rosters (assignment TEXT PRIMARY KEY, students TEXT NOT NULL);
    CREATE TABLE notes (assignment TEXT PRIMARY KEY, lines TEXT NOT NULL);
    CREATE TABLE attempts (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        assignment TEXT NOT NULL, student TEXT NOT NULL, model TEXT NOT NULL, details TEXT NOT NULL
    );
    CREATE INDEX attempts_by_student ON attempts (assignment, student);
    CREATE TABLE marks (
        assignment TEXT NOT NULL, student TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (assignment, student)
    );
    CREATE TABLE extensions (
        assignment TEXT NOT NULL, student TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (assignment, student)
    );
    CREATE TABLE models (
        assignment TEXT NOT NULL, model TEXT NOT NULL, engine TEXT NOT NULL,
        details TEXT NOT NULL, fingerprint BLOB NOT NULL,
        PRIMARY KEY (assignment, model, engine)
    );
    CREATE TABLE predictions (
        assignment TEXT NOT NULL, model TEXT NOT NULL, engine TEXT NOT NULL,
        inputs TEXT NOT NULL, outputs BLOB NOT NULL,
        PRIMARY KEY (assignment, model, engine, inputs)
    );
    """,
    # Every kind of record gets a table of the same form, so that one journal can undo them all.
    # An attempt gets named parts, and its grade moves to a table of its own.
    """
    ALTER TABLE students RENAME COLUMN student TO key;
    ALTER TABLE extensions RENAME COLUMN student TO key;
    ALTER TABLE marks RENAME COLUMN student TO key;
    ALTER TABLE marks RENAME TO overrides;
    UPDATE overrides SET details = json_set(
        json_remove(details, '$.model'),
        '$.known_files', json_array(coalesce(json_extract(details, '$.model'), ''))
    );
    ALTER TABLE rosters RENAME TO old_rosters;
    ALTER TABLE notes RENAME TO old_notes;
    ALTER TABLE attempts RENAME TO old_attempts;
    """
    + "".join(
        f"""
        CREATE TABLE {table} (
            assignment TEXT NOT NULL, key TEXT NOT NULL, details TEXT NOT NULL,
            PRIMARY KEY (assignment, key)
        );
        """
        for table in (
            *("rosters", "notes", "attempts", "lms_extensions"),
            *("answers", "waiting", "set_aside", "similarity", "cache"),
            *("marks", "rubrics", "exported", "questions", "emails"),
        )
    )
    + """
    CREATE TABLE grades (
        assignment TEXT NOT NULL, attempt INTEGER NOT NULL,
        outline TEXT NOT NULL, details TEXT NOT NULL,
        PRIMARY KEY (assignment, attempt)
    );
    CREATE TABLE mark_history (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        assignment TEXT NOT NULL, student TEXT NOT NULL, item TEXT NOT NULL, details TEXT NOT NULL,
        published INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX mark_history_by_student ON mark_history (assignment, student, item);
    CREATE INDEX unpublished_marks ON mark_history (assignment) WHERE NOT published;
    CREATE TABLE class_changes (assignment TEXT PRIMARY KEY, count INTEGER NOT NULL);
    CREATE TABLE actions (number INTEGER PRIMARY KEY AUTOINCREMENT, details TEXT NOT NULL);
    CREATE TABLE journal (
        action INTEGER NOT NULL, kind TEXT NOT NULL, assignment TEXT NOT NULL, key TEXT NOT NULL,
        old TEXT, new TEXT,
        PRIMARY KEY (action, kind, assignment, key)
    );
    INSERT INTO rosters SELECT assignment, '', students FROM old_rosters;
    INSERT INTO rosters SELECT assignment, 'format-1', students FROM old_rosters;
    INSERT INTO notes SELECT assignment, '', lines FROM old_notes;
    INSERT INTO attempts SELECT assignment, number, json_set(
        json_remove(
            details, '$.model', '$.file_name', '$.practice', '$.result', '$.graded_by', '$.alerts'
        ),
        '$.number', number,
        '$.batch', number,
        -- A patch leaves out what is null, such as predictions that were not handed in.
        '$.parts', json_patch('{}', json_object(
            'model', json_object('name', json_extract(details, '$.file_name'), 'hash', model),
            'predictions', json(CASE WHEN json_type(details, '$.practice') = 'text' THEN
                json_object('name', 'predictions.txt', 'text', json_extract(details, '$.practice'))
            END)
        ))
    ) FROM old_attempts ORDER BY number;
    INSERT INTO grades SELECT assignment, number, grade, grade FROM (
        SELECT assignment, number, json_object(
            'result', json_extract(details, '$.result'),
            'stamp', json_extract(details, '$.graded_by'),
            'alerts', json_extract(details, '$.alerts')
        ) AS grade FROM old_attempts WHERE json_type(details, '$.result') = 'object'
    );
    DROP TABLE old_rosters;
    DROP TABLE old_notes;
    DROP TABLE old_attempts
    """,
    # A grade's details no longer repeat its outline.
    """
    UPDATE grades SET details = json_set(
        json_remove(
            json_extract(details, '$.result'),
            '$.checks', '$.findings', '$.performance', '$.summary', '$.hashes'
        ),
        '$.layers', json(coalesce(json_extract(details, '$.result.summary.layers'), '[]'))
    )
    """,
)
