-- Commits in order, and each function's cost at each of them. Every write brings these tables up to date.

CREATE TABLE _commits (
  sha TEXT PRIMARY KEY,
  position INTEGER NOT NULL,
  previous_sha TEXT,
  parent_sha TEXT,
  committed_at TEXT,
  author TEXT,
  subject TEXT,
  generation INTEGER,
  -- The nearest measured ancestor that git found. previous_sha is a guess where git could not look.
  ancestor_sha TEXT,
  -- 1 if git saw the commit's whole ancestry, so that a NULL ancestor_sha means that there is none.
  is_traced INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One row per commit of a run.
CREATE VIEW commits AS SELECT
  c.sha AS commit_sha, -- TEXT: As in runs.
  c.position AS position, -- INTEGER: Ascends from 1 along git ancestry, or by recording time where git did not know the commit. It shifts when an older commit is measured.
  c.parent_sha AS parent_sha, -- TEXT: Its first parent, measured or not.
  c.committed_at AS committed_at, -- TEXT: The committer's date, in ISO 8601 UTC; NULL if git did not know the commit.
  c.author AS author, -- TEXT: The author's name; NULL with `--no-source`.
  c.subject AS subject, -- TEXT: The first line of its message; NULL with `--no-source`.
  c.previous_sha AS previous_sha, -- TEXT: The measured commit to compare it with: its nearest ancestor, or without git the one before it on its branch.
  c.generation AS generation -- INTEGER: The length of its longest line of ancestors; NULL in a shallow clone.
FROM _commits c;

-- A point is the clean runs of one benchmark and event at one commit.
CREATE TABLE _points (
  id INTEGER PRIMARY KEY,
  benchmark TEXT,
  event TEXT NOT NULL,
  commit_sha TEXT NOT NULL,
  runs INTEGER NOT NULL,
  has_totals INTEGER NOT NULL,
  -- Hashes of what the point's rows were worked out from. When one differs, they are worked out again.
  renames_basis TEXT NOT NULL,
  costs_basis TEXT NOT NULL
) STRICT;
CREATE INDEX _points_by_benchmark ON _points (benchmark, event, commit_sha);

-- The functions that were renamed between the previous point and this one.
CREATE TABLE _point_renames (
  point_id INTEGER NOT NULL,
  old_module TEXT NOT NULL,
  old_function TEXT NOT NULL,
  module TEXT NOT NULL,
  function TEXT NOT NULL,
  PRIMARY KEY (point_id, old_module, old_function)
) STRICT, WITHOUT ROWID;

-- A function through all its renames, with the names that it had first.
CREATE TABLE _function_keys (
  id INTEGER PRIMARY KEY,
  benchmark TEXT,
  event TEXT NOT NULL,
  key TEXT NOT NULL,
  module TEXT NOT NULL,
  function TEXT NOT NULL
) STRICT;
CREATE INDEX _function_keys_by_key ON _function_keys (key, event, benchmark);

-- Only functions with cost or a new name have a row. The names are NULL until they change.
CREATE TABLE _point_costs (
  point_id INTEGER NOT NULL,
  key_id INTEGER NOT NULL,
  self_weight REAL NOT NULL,
  self_variance REAL,
  total_weight REAL,
  module TEXT,
  function TEXT,
  PRIMARY KEY (point_id, key_id)
) WITHOUT ROWID;

-- One row per benchmark, event, commit and function that any of those commits met. Only clean runs count.
CREATE VIEW function_history AS SELECT
  p.benchmark AS benchmark, -- TEXT: As in runs.
  p.event AS event, -- TEXT: The event's plain name; `executions` for gcov runs.
  p.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  c.position AS position, -- INTEGER: As in commits.
  k.key AS function_key, -- TEXT: Stays the same through renames. It is made of the first names that the function had.
  (SELECT coalesce(w.module, k.module) UNION ALL SELECT text FROM _types) AS module, -- TEXT: The module's name at this commit.
  (SELECT coalesce(w.function, k.function) UNION ALL SELECT text FROM _types) AS function, -- TEXT: The function's name at this commit.
  p.runs AS runs, -- INTEGER: The number of the commit's clean runs.
  (SELECT coalesce(w.self_weight, 0.0) UNION ALL SELECT real FROM _types) AS self_weight, -- REAL: The mean over those runs. A run that did not sample the function counts as 0.
  (SELECT CASE WHEN p.runs > 1 THEN coalesce(w.self_variance, 0.0) END UNION ALL SELECT real FROM _types) AS self_variance, -- REAL: The sample variance of self weight between them; NULL for one run.
  (SELECT CASE WHEN p.has_totals THEN coalesce(w.total_weight, 0.0) END UNION ALL SELECT real FROM _types) AS total_weight -- REAL: The mean with all that it calls; NULL for histograms and gcov runs.
FROM _function_keys k
JOIN _points p ON p.benchmark IS k.benchmark AND p.event = k.event
JOIN _commits c ON c.sha = p.commit_sha
LEFT JOIN _point_costs w ON w.point_id = p.id AND w.key_id = k.id;
