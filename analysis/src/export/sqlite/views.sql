-- Views with the names and columns of rocpd's. Ours come last: the host, the rank, and whether the
-- times are simulated. {agent} is the four columns that describe the agent `a`, {ids} the three ids
-- of the event `e`, and {origin} ours for the process `p`.

CREATE VIEW processes AS
SELECT p.nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
    n.version AS system_version, p.guid, p.ppid, p.pid, p.init, p.start, p.end, p.fini, p.command,
    p.rank, p.simulated, p.id
FROM rocpd_info_process p JOIN rocpd_info_node n ON n.id = p.nid;

CREATE VIEW threads AS
SELECT p.nid, p.machine_id, p.system_name, p.hostname, p.system_release, p.system_version, p.guid,
    p.ppid, p.pid, t.tid, t.start, t.end, t.name, p.rank, p.simulated
FROM rocpd_info_thread t JOIN processes p ON p.id = t.pid;

CREATE VIEW code_objects AS
SELECT c.id, c.guid, c.nid, p.pid, a.absolute_index AS agent_abs_index, c.uri, c.load_base,
    c.load_size, c.load_delta, c.storage_type AS storage_type_str,
    json_extract(c.extdata, '$.size') AS code_object_size,
    CASE c.storage_type WHEN 'FILE' THEN 1 ELSE 2 END AS storage_type, 0 AS memory_base,
    0 AS memory_size
FROM rocpd_info_code_object c JOIN processes p ON p.id = c.pid
LEFT JOIN rocpd_info_agent a ON a.id = c.agent_id;

CREATE VIEW kernel_symbols AS
SELECT s.id, s.guid, s.nid, p.pid, s.code_object_id, s.kernel_name, s.display_name,
    s.kernel_object, s.kernarg_segment_size, s.kernarg_segment_alignment, s.group_segment_size,
    s.private_segment_size, s.sgpr_count, s.arch_vgpr_count, s.accum_vgpr_count,
    0 AS kernel_symbol_size, s.id AS kernel_id, 0 AS kernel_code_entry_byte_offset,
    s.display_name AS formatted_kernel_name,
    json_extract(s.extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(s.extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
    0 AS kernel_address
FROM rocpd_info_kernel_symbol s JOIN processes p ON p.id = s.pid;

CREATE VIEW ringtrace_events AS
SELECT e.*, c.string AS category FROM rocpd_event e JOIN rocpd_string c ON c.id = e.category_id;

CREATE VIEW regions AS
SELECT r.id, r.guid, e.category, s.string AS name, r.nid, p.pid, t.tid, r.start, r.end,
    r.end - r.start AS duration, r.event_id, {ids}, e.extdata, e.call_stack, e.line_info, {origin}
FROM rocpd_region r JOIN ringtrace_events e ON e.id = r.event_id
JOIN rocpd_string s ON s.id = r.name_id JOIN rocpd_info_thread t ON t.id = r.tid
JOIN processes p ON p.id = r.pid;

CREATE VIEW region_args AS
SELECT r.id, r.guid, r.nid, r.pid, g.type, g.name, g.value
FROM rocpd_arg g JOIN regions r USING (event_id);

CREATE VIEW events_args AS
SELECT g.event_id, e.category, e.stack_id, e.parent_stack_id, e.correlation_id,
    g.position AS arg_position, g.type AS arg_type, g.name AS arg_name, g.value AS arg_value,
    e.call_stack, e.line_info, g.extdata
FROM rocpd_arg g JOIN ringtrace_events e ON e.id = g.event_id;

CREATE VIEW samples AS
SELECT m.id, m.guid, e.category, s.string AS name, k.nid, p.pid, t.tid, m.timestamp, m.event_id,
    {ids}, e.extdata, e.call_stack, e.line_info, {origin}
FROM rocpd_sample m JOIN ringtrace_events e ON e.id = m.event_id
JOIN rocpd_track k ON k.id = m.track_id JOIN rocpd_string s ON s.id = k.name_id
JOIN rocpd_info_thread t ON t.id = k.tid JOIN processes p ON p.id = k.pid;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS end, 0 AS duration,
    event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info, hostname, rank,
    simulated
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

-- With the kernels that only their counters tell of, as in the later passes of --multi-pass.
CREATE VIEW ringtrace_dispatches AS
SELECT k.id, k.guid, t.tid, e.category, r.string AS region, s.display_name AS name, k.nid, p.pid, {agent},
    s.code_object_id, k.kernel_id, k.dispatch_id, k.stream_id, k.queue_id, q.name AS queue,
    m.name AS stream, k.start, k.end, k.end - k.start AS duration, k.grid_size_x AS grid_x,
    k.grid_size_y AS grid_y, k.grid_size_z AS grid_z, k.workgroup_size_x AS workgroup_x,
    k.workgroup_size_y AS workgroup_y, k.workgroup_size_z AS workgroup_z,
    k.group_segment_size AS lds_size, k.private_segment_size AS scratch_size,
    s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count, s.sgpr_count,
    s.group_segment_size AS static_lds_size, s.private_segment_size AS static_scratch_size, {ids},
    k.event_id, k.agent_id, k.submitted, k.timing, k.range_id, k.graph, k.graph_node, {origin},
    k.traced
FROM rocpd_kernel_dispatch k JOIN ringtrace_events e ON e.id = k.event_id
JOIN rocpd_info_kernel_symbol s ON s.id = k.kernel_id JOIN rocpd_info_thread t ON t.id = k.tid
JOIN rocpd_string r ON r.id = k.region_name_id
JOIN rocpd_info_queue q ON q.id = k.queue_id JOIN rocpd_info_stream m ON m.id = k.stream_id
JOIN processes p ON p.id = k.pid LEFT JOIN rocpd_info_agent a ON a.id = k.agent_id;

CREATE VIEW kernels AS SELECT * FROM ringtrace_dispatches WHERE traced;

CREATE VIEW memory_copies AS
SELECT c.id, c.guid, e.category, c.nid, p.pid, t.tid, c.start, c.end, c.end - c.start AS duration,
    s.string AS name, '' AS region_name, c.stream_id, c.queue_id, m.name AS stream_name,
    'Default Queue' AS queue_name, c.size,
    d.name AS dst_device, d.absolute_index AS dst_agent_abs_index,
    d.logical_index AS dst_agent_log_index, d.type_index AS dst_agent_type_index,
    d.type AS dst_agent_type, c.dst_address,
    o.name AS src_device, o.absolute_index AS src_agent_abs_index,
    o.logical_index AS src_agent_log_index, o.type_index AS src_agent_type_index,
    o.type AS src_agent_type, c.src_address,
    {ids}, c.submitted, c.timing, c.range_id, c.graph, c.graph_node, c.by_kernel, c.continued,
    {origin}
FROM rocpd_memory_copy c JOIN ringtrace_events e ON e.id = c.event_id
JOIN rocpd_string s ON s.id = c.name_id JOIN rocpd_info_thread t ON t.id = c.tid
JOIN rocpd_info_stream m ON m.id = c.stream_id JOIN processes p ON p.id = c.pid
LEFT JOIN rocpd_info_agent d ON d.id = c.dst_agent_id
LEFT JOIN rocpd_info_agent o ON o.id = c.src_agent_id;

CREATE VIEW memory_allocations AS
SELECT l.id, l.guid, e.category, l.nid, p.pid, t.tid, l.start, l.end, l.end - l.start AS duration,
    l.type, l.level, a.name AS agent_name, {agent}, l.address, l.size, l.queue_id,
    q.name AS queue_name, l.stream_id, m.name AS stream_name, {ids}, {origin}
FROM rocpd_memory_allocate l JOIN ringtrace_events e ON e.id = l.event_id
JOIN rocpd_info_thread t ON t.id = l.tid JOIN rocpd_info_queue q ON q.id = l.queue_id
JOIN rocpd_info_stream m ON m.id = l.stream_id JOIN processes p ON p.id = l.pid
LEFT JOIN rocpd_info_agent a ON a.id = l.agent_id;

CREATE VIEW scratch_memory AS
SELECT id, v.guid, v.nid, v.pid, v.type AS operation, agent_name, agent_abs_index, agent_log_index,
    agent_type_index, agent_type, v.queue_id, v.tid,
    json_extract(l.extdata, '$.flags') AS alloc_flags, v.start, v.end, duration, v.size, v.address,
    corr_id AS correlation_id, stack_id, parent_stack_id, corr_id, category, '{}' AS event_extdata,
    hostname, rank, simulated
FROM memory_allocations v JOIN rocpd_memory_allocate l USING (id)
WHERE v.level = 'SCRATCH' ORDER BY v.start;

CREATE VIEW pmc_info AS
SELECT c.id, c.guid, c.nid, p.pid, a.absolute_index AS agent_abs_index, c.is_constant, c.is_derived,
    c.name, c.description, c.block, c.expression
FROM rocpd_info_pmc c JOIN processes p ON p.id = c.pid
LEFT JOIN rocpd_info_agent a ON a.id = c.agent_id;

CREATE VIEW pmc_events AS
SELECT v.id, v.guid, v.pmc_id, v.event_id, k.category, k.name, k.nid, k.pid, k.dispatch_id, k.start,
    k.end, k.duration, c.name AS counter_name, v.value AS counter_value, k.hostname, k.rank,
    k.simulated, json_extract(c.extdata, '$.doubt') AS doubt
FROM rocpd_pmc_event v JOIN ringtrace_dispatches k USING (event_id)
JOIN rocpd_info_pmc c ON c.id = v.pmc_id;

-- Each row of rocpd_pmc_event is already the sum of its counter's instances.
CREATE VIEW counters_collection AS
SELECT v.id, v.guid, k.dispatch_id, k.kernel_id, v.event_id, k.corr_id AS correlation_id,
    k.stack_id, k.parent_stack_id, k.pid, k.tid, k.agent_id, k.agent_abs_index, k.agent_log_index,
    k.agent_type_index, k.agent_type, k.queue_id, grid_x AS grid_size_x, grid_y AS grid_size_y,
    grid_z AS grid_size_z, grid_x * grid_y * grid_z AS grid_size, k.name AS kernel_name,
    k.region AS kernel_region, workgroup_x AS workgroup_size_x, workgroup_y AS workgroup_size_y,
    workgroup_z AS workgroup_size_z, workgroup_x * workgroup_y * workgroup_z AS workgroup_size,
    k.lds_size AS lds_block_size, k.scratch_size, k.vgpr_count, k.accum_vgpr_count, k.sgpr_count,
    c.name AS counter_name, c.symbol AS counter_symbol, c.component, c.description, c.block,
    c.expression, c.value_type, c.id AS counter_id, v.value, k.start, k.end, c.is_constant,
    c.is_derived, k.duration, k.category, k.nid, v.extdata, k.code_object_id, k.hostname, k.rank,
    k.simulated, json_extract(c.extdata, '$.doubt') AS doubt
FROM rocpd_pmc_event v JOIN ringtrace_dispatches k USING (event_id)
JOIN rocpd_info_pmc c ON c.id = v.pmc_id;

-- As in rocpd, these two are in microseconds. Untimed work is a call, but not part of an average.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, total(duration) / 1e3 AS total_duration,
    avg(CASE timing WHEN 'untimed' THEN NULL ELSE duration END) / 1e3 AS average,
    100 * total(duration) / total(total(duration)) OVER () AS percentage,
    max(simulated) AS simulated
FROM kernels GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW top AS
WITH timed AS (
    SELECT name, duration, timing, simulated FROM kernels
    UNION ALL SELECT name, duration, timing, simulated FROM memory_copies WHERE NOT by_kernel
    UNION ALL SELECT name, duration, NULL, simulated FROM regions)
SELECT name, count(*) AS total_calls, total(duration) / 1e3 AS total_duration,
    avg(CASE timing WHEN 'untimed' THEN NULL ELSE duration END) / 1e3 AS average,
    100 * total(duration) / total(total(duration)) OVER () AS percentage,
    max(simulated) AS simulated
FROM timed GROUP BY name ORDER BY total_duration DESC;

-- As in rocpd, overlapping work counts twice, and a copy counts for its destination. The wall time
-- leaves out what lies between a process's windows.
CREATE VIEW busy AS
WITH work AS (
    SELECT agent_id, start, end FROM rocpd_kernel_dispatch WHERE traced
    UNION ALL SELECT dst_agent_id, start, end FROM rocpd_memory_copy WHERE NOT by_kernel),
span AS (SELECT min(start) AS since, max(end) AS until FROM work),
wall AS (
    SELECT p.id, coalesce(
        sum(max(0, min(o.end_ns, until) - max(o.start_ns, since))), until - since) AS ns
    FROM processes p JOIN span
    LEFT JOIN ringtrace_window o ON o.pid = p.pid AND o.host = p.hostname GROUP BY p.id)
SELECT w.agent_id, a.type, sum(w.end - w.start) AS GpuTime, wall.ns AS WallTime,
    total(w.end - w.start) / wall.ns AS Busy, {origin}
FROM work w JOIN rocpd_info_agent a ON a.id = w.agent_id JOIN processes p ON p.id = a.pid
JOIN wall ON wall.id = p.id
GROUP BY w.agent_id;

CREATE VIEW call_stacks AS
SELECT e.event_id, s.source_file, s.source_line, s.source_function, s.call_stack
FROM ringtrace_event_stack e JOIN ringtrace_stack s ON s.id = e.stack;
