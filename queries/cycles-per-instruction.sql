-- Cycles per instruction of the functions with the most cycles, in a run that recorded both.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :cycles event = cycles  The event that counts cycles.
-- :instructions event = instructions  The event that counts instructions.
-- :limit integer = 20  How many rows.
SELECT module, function, cycles, instructions, 1e0 * cycles / nullif(instructions, 0) AS cpi
FROM (
  SELECT module, function,
    sum(CASE WHEN event = :cycles THEN self_weight ELSE 0 END) AS cycles,
    sum(CASE WHEN event = :instructions THEN self_weight ELSE 0 END) AS instructions
  FROM function_nodes
  WHERE run IN (:run) AND event IN (:cycles, :instructions) AND self_samples > 0
  GROUP BY module, function
) AS counts
ORDER BY cycles DESC, module, function
LIMIT :limit
