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
)
