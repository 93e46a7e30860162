-- A flame graph as Grafana's panel takes it: each box, followed by those that it calls. Frames deeper than 512 count as their caller.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
WITH all_frames AS (
  SELECT s.stack_id, s.weight, f.function AS label, max(f.depth) OVER (PARTITION BY s.stack_id) - f.depth AS level
  FROM stacks s JOIN stack_frames f ON f.stack_id = s.stack_id
  WHERE s.run IN (:run) AND s.event = :event AND s.weight > 0
),
frames AS (SELECT * FROM all_frames WHERE level < 512),
-- Sorts the stacks by their frames, with neither recursion nor arrays, which the engines do not share.
-- Each step ranks groups of eight of the step before.
by_1 (stack_id, n, place) AS (SELECT stack_id, level, dense_rank() OVER (ORDER BY label) FROM frames),
by_8 (stack_id, n, place) AS (
  SELECT stack_id, n / 8, dense_rank() OVER (ORDER BY
    max(CASE n % 8 WHEN 0 THEN place ELSE 0 END), max(CASE n % 8 WHEN 1 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 2 THEN place ELSE 0 END), max(CASE n % 8 WHEN 3 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 4 THEN place ELSE 0 END), max(CASE n % 8 WHEN 5 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 6 THEN place ELSE 0 END), max(CASE n % 8 WHEN 7 THEN place ELSE 0 END))
  FROM by_1 GROUP BY stack_id, n / 8
),
by_64 (stack_id, n, place) AS (
  SELECT stack_id, n / 8, dense_rank() OVER (ORDER BY
    max(CASE n % 8 WHEN 0 THEN place ELSE 0 END), max(CASE n % 8 WHEN 1 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 2 THEN place ELSE 0 END), max(CASE n % 8 WHEN 3 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 4 THEN place ELSE 0 END), max(CASE n % 8 WHEN 5 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 6 THEN place ELSE 0 END), max(CASE n % 8 WHEN 7 THEN place ELSE 0 END))
  FROM by_8 GROUP BY stack_id, n / 8
),
by_512 (stack_id, n, place) AS (
  SELECT stack_id, n / 8, dense_rank() OVER (ORDER BY
    max(CASE n % 8 WHEN 0 THEN place ELSE 0 END), max(CASE n % 8 WHEN 1 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 2 THEN place ELSE 0 END), max(CASE n % 8 WHEN 3 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 4 THEN place ELSE 0 END), max(CASE n % 8 WHEN 5 THEN place ELSE 0 END),
    max(CASE n % 8 WHEN 6 THEN place ELSE 0 END), max(CASE n % 8 WHEN 7 THEN place ELSE 0 END))
  FROM by_64 GROUP BY stack_id, n / 8
),
sorted AS (
  SELECT o.place, f.level, f.label, sum(f.weight) AS weight
  FROM frames f JOIN by_512 o ON o.stack_id = f.stack_id GROUP BY o.place, f.level, f.label
),
-- A stack starts new boxes from the first level at which it differs from the stack before it.
compared AS (
  SELECT *, CASE WHEN lag(place) OVER (PARTITION BY level ORDER BY place) = place - 1
    AND lag(label) OVER (PARTITION BY level ORDER BY place) = label THEN 0 ELSE 1 END AS differs
  FROM sorted
),
forked AS (
  SELECT *, max(differs) OVER (PARTITION BY place ORDER BY level) AS is_new, max(level) OVER (PARTITION BY place) AS leaf
  FROM compared
),
boxed AS (SELECT *, max(is_new * place) OVER (PARTITION BY level ORDER BY place) AS first_place FROM forked),
boxes AS (
  SELECT first_place, level + 1 AS level, label, sum(weight) AS value, sum(CASE level WHEN leaf THEN weight ELSE 0 END) AS self
  FROM boxed GROUP BY first_place, level, label
  UNION ALL SELECT 0, 0, 'total', coalesce(sum(weight), 0), 0 FROM stacks WHERE run IN (:run) AND event = :event AND weight > 0
)
SELECT level, label, value, self FROM boxes ORDER BY first_place, level
