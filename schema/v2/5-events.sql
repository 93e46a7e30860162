-- What a profile says about its events, and the JIT tiers that its samples ran in.

-- An event of which the profile says neither has no row.
CREATE TABLE _event_facts (
  event_id INTEGER PRIMARY KEY,
  period INTEGER,
  is_default INTEGER NOT NULL
) STRICT;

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
  f.is_default AS is_default -- INTEGER: 1 for the event that the profile asks to be shown by; otherwise 0 or NULL.
FROM _runs r
JOIN _events e ON e.run_id = r.id
LEFT JOIN _event_facts f ON f.event_id = e.id;

CREATE TABLE _location_tiers (
  id INTEGER PRIMARY KEY,
  tier TEXT NOT NULL
) STRICT;

CREATE TABLE _tier_costs (
  event_id INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  tier TEXT NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  PRIMARY KEY (event_id, function_id, tier)
) STRICT, WITHOUT ROWID;

-- One row per run, event, function and JIT tier, for the functions whose runtime names a tier.
CREATE VIEW tier_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The function's name across builds.
  c.tier AS tier, -- TEXT: interpreted, precompiled, baseline, intermediate, optimized, inlined, or compiled where the profile says no more.
  c.samples AS self_samples, -- INTEGER: Samples in the function's code of that tier.
  c.weight AS self_weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _tier_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id;
