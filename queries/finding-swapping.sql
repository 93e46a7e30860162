-- Swapping: memory ran short, and pages went to or came from the swap device.
-- :run runs  A name or selector; by default the latest run.
-- :pages integer = 10  How many pages a second must move, in the mean.
SELECT run, counter, scope, value, unit, high
FROM counter_totals
WHERE run IN (:run) AND counter IN ('pswpin/s', 'pswpout/s') AND value >= :pages
ORDER BY run, counter
