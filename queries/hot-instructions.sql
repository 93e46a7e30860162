-- The instructions with the most cost.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :function function = ''  Only this function, with or without its namespaces and parameters.
-- :limit integer = 20  How many rows.
SELECT module, function, address, mnemonic, operands, file, line, sum(samples) AS samples, sum(weight) AS weight,
  100e0 * sum(weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS pct
FROM epm
WHERE run IN (:run) AND event = :event AND samples > 0
  AND ('' IN (:function) OR function IN (:function))
GROUP BY build_id, module, function, address, file_offset, mnemonic, operands, file, line
ORDER BY 9 DESC, module, function, address NULLS LAST, file_offset NULLS LAST, build_id,
  mnemonic NULLS LAST, operands NULLS LAST, file NULLS LAST, line NULLS LAST
LIMIT :limit
