-- The tables and columns of rocpd's schema 3. Ids are unique across all processes of the file.
-- `nid`, `pid` and `tid` are ids of the info tables, except in the table that each belongs to.
-- {row} is the id and guid that begin every table, and {owner} its host and process.
-- The tables get their suffix when they are whole. A number that a trace lacks is 0.

CREATE TABLE rocpd_metadata (id INTEGER PRIMARY KEY, tag TEXT NOT NULL, value TEXT NOT NULL);
CREATE TABLE rocpd_string ({row}, string TEXT NOT NULL, UNIQUE (string, guid));

CREATE TABLE rocpd_info_node (
    {row}, hash INTEGER, machine_id TEXT, system_name TEXT, hostname TEXT, release TEXT,
    version TEXT, hardware_name TEXT, domain_name TEXT);
CREATE TABLE rocpd_info_process (
    {row}, nid INTEGER REFERENCES rocpd_info_node, ppid INTEGER, pid INTEGER, init INTEGER,
    fini INTEGER, start INTEGER, end INTEGER, command TEXT, environment TEXT DEFAULT '{}',
    {extdata}, rank INTEGER, simulated INTEGER);
CREATE TABLE rocpd_info_thread (
    {row}, nid INTEGER REFERENCES rocpd_info_node, ppid INTEGER,
    pid INTEGER REFERENCES rocpd_info_process, tid INTEGER, name TEXT, start INTEGER, end INTEGER,
    {extdata});
CREATE TABLE rocpd_info_agent (
    {row}, {owner}, type TEXT, absolute_index INTEGER, logical_index INTEGER, type_index INTEGER,
    uuid INTEGER, name TEXT, model_name TEXT DEFAULT '', vendor_name TEXT, product_name TEXT, user_name TEXT,
    {extdata});
CREATE TABLE rocpd_info_queue ({row}, {owner}, name TEXT, {extdata});
CREATE TABLE rocpd_info_stream ({row}, {owner}, name TEXT, {extdata});
CREATE TABLE rocpd_info_pmc (
    {row}, {owner}, agent_id INTEGER REFERENCES rocpd_info_agent, target_arch TEXT DEFAULT 'GPU',
    event_code INTEGER, instance_id INTEGER, name TEXT, symbol TEXT, description TEXT,
    long_description TEXT DEFAULT '', component TEXT, units TEXT DEFAULT '',
    value_type TEXT DEFAULT 'ABS', block TEXT, expression TEXT, is_constant INTEGER DEFAULT 0,
    is_derived INTEGER, {extdata});
CREATE TABLE rocpd_info_code_object (
    {row}, {owner}, agent_id INTEGER REFERENCES rocpd_info_agent, uri TEXT, load_base INTEGER,
    load_size INTEGER, load_delta INTEGER, storage_type TEXT, {extdata});
CREATE TABLE rocpd_info_kernel_symbol (
    {row}, {owner}, code_object_id INTEGER REFERENCES rocpd_info_code_object, kernel_name TEXT,
    display_name TEXT, kernel_object INTEGER DEFAULT 0, kernarg_segment_size INTEGER,
    kernarg_segment_alignment INTEGER DEFAULT 0, group_segment_size INTEGER, private_segment_size INTEGER,
    sgpr_count INTEGER, arch_vgpr_count INTEGER, accum_vgpr_count INTEGER, {extdata});

CREATE TABLE rocpd_track (
    {row}, {owner}, tid INTEGER REFERENCES rocpd_info_thread,
    name_id INTEGER REFERENCES rocpd_string, {extdata});
CREATE TABLE rocpd_event (
    {row}, category_id INTEGER REFERENCES rocpd_string, stack_id INTEGER, parent_stack_id INTEGER,
    correlation_id INTEGER, call_stack TEXT DEFAULT '{}', line_info TEXT DEFAULT '{}', {extdata});
CREATE TABLE rocpd_arg (
    {row}, event_id INTEGER REFERENCES rocpd_event, position INTEGER, type TEXT DEFAULT 'uint64_t',
    name TEXT, value TEXT, {extdata});
CREATE TABLE rocpd_pmc_event (
    {row}, event_id INTEGER REFERENCES rocpd_event, pmc_id INTEGER REFERENCES rocpd_info_pmc,
    value REAL, {extdata});
CREATE TABLE rocpd_sample (
    {row}, track_id INTEGER REFERENCES rocpd_track, timestamp INTEGER,
    event_id INTEGER REFERENCES rocpd_event, {extdata});

CREATE TABLE rocpd_region (
    {row}, {owner}, tid INTEGER REFERENCES rocpd_info_thread, start INTEGER, end INTEGER,
    name_id INTEGER REFERENCES rocpd_string, event_id INTEGER REFERENCES rocpd_event, {extdata});
CREATE TABLE rocpd_kernel_dispatch (
    {row}, {owner}, tid INTEGER REFERENCES rocpd_info_thread,
    agent_id INTEGER REFERENCES rocpd_info_agent,
    kernel_id INTEGER REFERENCES rocpd_info_kernel_symbol, dispatch_id INTEGER,
    queue_id INTEGER REFERENCES rocpd_info_queue, stream_id INTEGER REFERENCES rocpd_info_stream,
    start INTEGER, end INTEGER, private_segment_size INTEGER, group_segment_size INTEGER,
    workgroup_size_x INTEGER, workgroup_size_y INTEGER, workgroup_size_z INTEGER,
    grid_size_x INTEGER, grid_size_y INTEGER, grid_size_z INTEGER,
    region_name_id INTEGER REFERENCES rocpd_string, event_id INTEGER REFERENCES rocpd_event,
    {extdata}, {launch}, traced INTEGER);
CREATE TABLE rocpd_memory_copy (
    {row}, {owner}, tid INTEGER REFERENCES rocpd_info_thread, start INTEGER, end INTEGER,
    name_id INTEGER REFERENCES rocpd_string, dst_agent_id INTEGER REFERENCES rocpd_info_agent,
    dst_address INTEGER, src_agent_id INTEGER REFERENCES rocpd_info_agent, src_address INTEGER,
    size INTEGER, queue_id INTEGER REFERENCES rocpd_info_queue,
    stream_id INTEGER REFERENCES rocpd_info_stream, region_name_id INTEGER REFERENCES rocpd_string,
    event_id INTEGER REFERENCES rocpd_event, {extdata}, {launch}, by_kernel INTEGER,
    continued INTEGER);
CREATE TABLE rocpd_memory_allocate (
    {row}, {owner}, tid INTEGER REFERENCES rocpd_info_thread,
    agent_id INTEGER REFERENCES rocpd_info_agent, type TEXT, level TEXT, start INTEGER, end INTEGER,
    address INTEGER, size INTEGER, queue_id INTEGER REFERENCES rocpd_info_queue,
    stream_id INTEGER REFERENCES rocpd_info_stream, event_id INTEGER REFERENCES rocpd_event,
    {extdata});

-- While counters are being written: the event of each kernel, whichever record named it first.
CREATE TEMP TABLE launched (
    pid INTEGER, dispatch_id INTEGER, event_id INTEGER, row INTEGER, PRIMARY KEY (pid, dispatch_id))
    WITHOUT ROWID;
CREATE TABLE ringtrace_stack (
    {row}, source_file TEXT, source_line INTEGER, source_function TEXT, call_stack TEXT);
CREATE TABLE ringtrace_event_stack (
    event_id INTEGER PRIMARY KEY REFERENCES rocpd_event, stack INTEGER REFERENCES ringtrace_stack);
