-- What an event's weights mean: the kind of evidence that they are, and whether less is better.

ALTER TABLE _events ADD COLUMN common_name TEXT;
ALTER TABLE _events ADD COLUMN direction TEXT;
ALTER TABLE _events ADD COLUMN evidence TEXT;
ALTER TABLE _events ADD COLUMN sample_weight REAL;
ALTER TABLE _events ADD COLUMN base_weight INTEGER;

-- Earlier formats left all this to be guessed from the format of the run.
UPDATE _events AS e SET
  common_name = CASE
    WHEN name IN ('task-clock', 'cpu', 'cpu-time') THEN 'cpu-clock'
    WHEN name IN ('alloc_objects', 'totBk') THEN 'allocations'
    WHEN name IN ('alloc_space', 'alloc', 'totB') THEN 'allocated_bytes'
    WHEN name IN ('inuse_space', 'space', 'curB') THEN 'in_use_bytes'
    WHEN name IN ('inuse_objects', 'objects', 'curBk') THEN 'in_use_objects'
    ELSE name
  END,
  direction = 'lower_is_better',
  evidence = (SELECT CASE
    WHEN r.format IN ('callgrind', 'cachegrind') THEN iif(e.name IN (
      'Ir', 'Dr', 'Dw', 'I1mr', 'D1mr', 'D1mw', 'ILmr', 'DLmr', 'DLmw', 'Bc', 'Bcm', 'Bi', 'Bim', 'Ge', 'sysCount',
      'curB', 'curBk', 'totB', 'totBk'), 'exact', 'measured')
    WHEN r.format IN ('pprof', 'folded', 'speedscope', 'firefox') THEN 'scaled'
    ELSE 'sampled'
  END FROM _runs r WHERE r.id = e.run_id);

UPDATE _events AS e SET sample_weight = (SELECT period FROM _event_facts WHERE event_id = e.id)
WHERE evidence = 'scaled' AND unit IN ('nanoseconds', 'bytes');

DROP VIEW events;
-- One row per event of a run. Events are never added together.
CREATE VIEW events AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The plain name, qualified only where two events of a run would collide.
  e.raw_name AS raw_event, -- TEXT: The name as the recorder wrote it.
  e.unit AS unit, -- TEXT: What weight counts, such as nanoseconds or cycles.
  e.samples AS samples, -- INTEGER: Number of samples.
  e.weight AS weight, -- INTEGER: Sum of the samples' periods.
  e.pmu AS pmu, -- TEXT: The counter unit, where the event names one, such as cpu_core.
  e.precise_ip AS precise_ip, -- INTEGER: perf's precision, 0 to 3. At 0, cost lands a little after the slow instruction.
  e.stack_method AS stack_method, -- TEXT: How callers were found: frame_pointer, dwarf, lbr, recorder or none.
  f.period AS period, -- INTEGER: The sampling period in the event's unit, where a pprof or JFR file states it.
  f.is_default AS is_default, -- INTEGER: 1 for the event that the profile asks to be shown by; otherwise 0 or NULL.
  e.common_name AS common_name, -- TEXT: The name that is the same in every format, such as allocated_bytes for pprof's alloc_space and JFR's alloc.
  e.direction AS direction, -- TEXT: lower_is_better, or neutral for what is no cost, such as idle time.
  e.evidence AS evidence, -- TEXT: exact (all was counted), measured (a clock timed each call), sampled (a row is one sample) or scaled (a row stands for many).
  e.sample_weight AS sample_weight, -- REAL: For scaled evidence, what one of the profiler's samples weighs, if the profile tells.
  e.base_weight AS base_weight -- INTEGER: For a profile that is the difference of two, the weight of the base. Percentages are then of that.
FROM _runs r
JOIN _events e ON e.run_id = r.id
LEFT JOIN _event_facts f ON f.event_id = e.id;

DROP VIEW _nodes;
CREATE VIEW _nodes AS SELECT
  r.name AS run, e.name AS event, m.build_id, m.name AS module, f.function, c.self_samples, c.self_weight,
  (SELECT 100.0 * c.self_weight / coalesce(e.base_weight, e.weight) UNION ALL SELECT real FROM _types) AS self_pct,
  c.total_samples, c.total_weight,
  (SELECT 100.0 * c.total_weight / coalesce(e.base_weight, e.weight) UNION ALL SELECT real FROM _types) AS total_pct,
  c.by_source, c.event_id, c.function_id
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _function_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id;
