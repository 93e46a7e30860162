-- The functions with the most self cost in the intervals in which a counter passed a threshold.
-- :run run  A name or selector; by default the latest run.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :counter text  The counter, as `counters` names it.
-- :above text  The value that it must pass in an interval.
-- :scope text = all  The counter's scope.
-- :limit integer = 20  How many functions.
WITH during AS (
  SELECT s.module, s.function, s.weight
  FROM samples s
  JOIN (
    SELECT time_ns - interval_ns AS start_ns, time_ns AS end_ns FROM counters
    WHERE run = :run AND counter = :counter AND scope = :scope AND value > CAST(:above AS DOUBLE PRECISION)
    GROUP BY time_ns, interval_ns
  ) c ON s.time_ns >= c.start_ns AND s.time_ns < c.end_ns
  WHERE s.run = :run AND s.event = :event
)
SELECT module, function, samples, weight, 100e0 * weight / nullif(sum(weight) OVER (), 0) AS pct
FROM (SELECT module, function, count(*) AS samples, sum(weight) AS weight FROM during GROUP BY module, function) AS sums
ORDER BY weight DESC, module, function
LIMIT :limit
