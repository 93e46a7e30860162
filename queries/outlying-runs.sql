-- The runs whose total is far from the median of their repeats: the runs of one benchmark and commit or series.
-- :run runs = *  A name or selector; * is every run.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :percent integer = 10  How far from the median a run must be.
-- :repeats integer = 3  How many repeats a median needs.
WITH totals AS (
  SELECT r.run, r.benchmark, r.commit_sha, r.host, coalesce(r.series, r.commit_sha) AS batch, e.weight
  FROM runs r JOIN events e ON e.run = r.run
  WHERE r.run IN (:run) AND e.event = :event
),
ranked AS (
  SELECT *, row_number() OVER (PARTITION BY benchmark, batch ORDER BY weight, run) AS place,
    count(*) OVER (PARTITION BY benchmark, batch) AS repeats
  FROM totals
),
centred AS (
  SELECT *, avg(CASE WHEN 2 * place BETWEEN repeats AND repeats + 2 THEN 1e0 * weight END)
    OVER (PARTITION BY benchmark, batch) AS median_weight
  FROM ranked WHERE repeats >= :repeats
)
SELECT run, benchmark, commit_sha, host, repeats, weight, median_weight,
  100e0 * (weight - median_weight) / nullif(median_weight, 0) AS deviation_pct
FROM centred
WHERE 100e0 * abs(weight - median_weight) >= :percent * abs(median_weight)
ORDER BY abs(weight - median_weight) / nullif(abs(median_weight), 0) DESC NULLS LAST, run
