// ringtrace's C API, for C99 and C++. Link with -lringtrace; docs/c-api.md is the guide.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Any thread may call any function. A call that fails changes nothing. A null pointer is refused
// unless its comment allows it. Callbacks must not throw or jump out.
//
// A struct that begins with `size` only ever grows at its end. In one of yours, set `size` to its
// sizeof. In one that the library has filled, `size` says how many bytes are good.
//
// Times are nanoseconds of CLOCK_BOOTTIME. Names end with a NUL and last as long as the process.

#ifndef RINGTRACE_H
#define RINGTRACE_H

// Generated from capi/src/c_api/ by `make header`. Do not edit.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The built-in kinds.
#define RINGTRACE_KIND_HSA_API 1
#define RINGTRACE_KIND_HIP_API 2
#define RINGTRACE_KIND_MARKER_API 3
#define RINGTRACE_KIND_MEMORY_COPY 4
#define RINGTRACE_KIND_KERNEL_DISPATCH 5
#define RINGTRACE_KIND_PAGE_MIGRATION 6
#define RINGTRACE_KIND_SCRATCH_MEMORY 7
#define RINGTRACE_KIND_EXTERNAL_CORRELATION 8
#define RINGTRACE_KIND_MEMORY_ALLOCATION 9
#define RINGTRACE_KIND_CODE_OBJECT 10
#define RINGTRACE_KIND_KERNEL_SUBMIT 11
#define RINGTRACE_KIND_COUNTER 12
#define RINGTRACE_KIND_THREAD_TRACE 13
#define RINGTRACE_KIND_THREAD_NAME 20
#define RINGTRACE_KIND_STREAM 21
#define RINGTRACE_KIND_COLLECTIVE 30
#define RINGTRACE_KIND_COMMUNICATOR 31
#define RINGTRACE_KIND_RCCL_API 32
#define RINGTRACE_KIND_FAULT 33

// Their operations. For a function, use ringtrace_operation_find.
#define RINGTRACE_MEMORY_COPY_HOST_TO_HOST 0
#define RINGTRACE_MEMORY_COPY_HOST_TO_DEVICE 1
#define RINGTRACE_MEMORY_COPY_DEVICE_TO_HOST 2
#define RINGTRACE_MEMORY_COPY_DEVICE_TO_DEVICE 3
#define RINGTRACE_MEMORY_COPY_UNKNOWN 4
#define RINGTRACE_KERNEL_DISPATCH_COMPLETE 0
#define RINGTRACE_PAGE_MIGRATION_MIGRATE 0
#define RINGTRACE_PAGE_MIGRATION_PAGE_FAULT 1
#define RINGTRACE_PAGE_MIGRATION_QUEUE_EVICTION 2
#define RINGTRACE_PAGE_MIGRATION_UNMAP 3
#define RINGTRACE_PAGE_MIGRATION_DROPPED 4
#define RINGTRACE_SCRATCH_MEMORY_ALLOCATE 0
#define RINGTRACE_SCRATCH_MEMORY_FREE 1
#define RINGTRACE_SCRATCH_MEMORY_ASYNC_RECLAIM 2
#define RINGTRACE_EXTERNAL_CORRELATION_PUSH 0
#define RINGTRACE_EXTERNAL_CORRELATION_POP 1
#define RINGTRACE_MEMORY_ALLOCATION_ALLOCATE 0
#define RINGTRACE_MEMORY_ALLOCATION_FREE 1
#define RINGTRACE_MEMORY_ALLOCATION_VMEM_ALLOCATE 2
#define RINGTRACE_MEMORY_ALLOCATION_VMEM_FREE 3
#define RINGTRACE_CODE_OBJECT_LOAD 0
#define RINGTRACE_CODE_OBJECT_UNLOAD 1
#define RINGTRACE_KERNEL_SUBMIT_SUBMIT 0
#define RINGTRACE_COUNTER_VALUE 0
#define RINGTRACE_THREAD_TRACE_DATA 0
#define RINGTRACE_THREAD_NAME_SEEN 0
#define RINGTRACE_THREAD_NAME_END 1
#define RINGTRACE_STREAM_CREATE 0
#define RINGTRACE_STREAM_DESTROY 1
#define RINGTRACE_STREAM_SEEN 2
#define RINGTRACE_COLLECTIVE_ALL_REDUCE 0
#define RINGTRACE_COLLECTIVE_ALL_GATHER 1
#define RINGTRACE_COLLECTIVE_REDUCE_SCATTER 2
#define RINGTRACE_COLLECTIVE_ALL_TO_ALL 3
#define RINGTRACE_COLLECTIVE_ALL_TO_ALLV 4
#define RINGTRACE_COLLECTIVE_BROADCAST 5
#define RINGTRACE_COLLECTIVE_REDUCE 6
#define RINGTRACE_COLLECTIVE_GATHER 7
#define RINGTRACE_COLLECTIVE_SCATTER 8
#define RINGTRACE_COLLECTIVE_SEND 9
#define RINGTRACE_COLLECTIVE_RECV 10
#define RINGTRACE_COMMUNICATOR_JOIN 0
#define RINGTRACE_FAULT_MEMORY_FAULT 0
#define RINGTRACE_FAULT_QUEUE_ERROR 1
#define RINGTRACE_FAULT_HARDWARE_EXCEPTION 2
#define RINGTRACE_FAULT_MEMORY_ERROR 3

// As a timeout or an interval: no limit.
#define RINGTRACE_FOREVER 18446744073709551615ull

// A thread whose ring is full waits for the consumer, so a slow one slows the program. If the
// consumer stands still for the buffer's patience, records are dropped and counted until it moves.
#define RINGTRACE_LOSSLESS 0

// A thread whose ring is full drops the record and counts it. The program never waits.
#define RINGTRACE_DISCARD 1

// A kind of record. It has `id` and `name`; `bytes` is the payload of a tracer's own.
#define RINGTRACE_DEFINITION_KIND 1

// A CPU or a GPU. It has `id` and `name`, and ringtrace_agent_info gives the rest.
#define RINGTRACE_DEFINITION_AGENT 2

// A queue. It has `id`, `agent`, `hsa_queue_id` and `packets`.
#define RINGTRACE_DEFINITION_QUEUE 3

// A kernel. It has `id`, `name`, `code_object` and registers; `bytes` are those of its arguments.
#define RINGTRACE_DEFINITION_KERNEL 4

// A runtime that was hooked. It has a `name`, such as HSA, and a `text` that says how.
#define RINGTRACE_DEFINITION_RUNTIME 5

// A warning. It has `text`.
#define RINGTRACE_DEFINITION_WARNING 6

// An ELF file of GPU code. It has `id`, `bytes` and `hash`; `name` is its file's URI, if it has one.
#define RINGTRACE_DEFINITION_CODE_OBJECT 7

// A counter. It has `id`, `name`, `expression`, `doubt` and instances; `text` says what it counts.
#define RINGTRACE_DEFINITION_COUNTER 8

// A kind that will have no records. `id` is the kind, and `text` says why.
#define RINGTRACE_DEFINITION_UNAVAILABLE 9

// A call stack. It has `id`, and ringtrace_record_stack gives the rest.
#define RINGTRACE_DEFINITION_STACK 10

// A frame of call stacks. It has `id`, and ringtrace_record_frame gives the rest.
#define RINGTRACE_DEFINITION_FRAME 11

// A program or library that frames lie in. It has `id`, and `name` is its path.
#define RINGTRACE_DEFINITION_MODULE 12

// As the type of an argument: a structure that is passed by value, and is shown as its address.
#define RINGTRACE_ARGUMENT_STRUCTURE 100

// An unsigned integer of 1, 2, 4 or 8 bytes.
#define RINGTRACE_FIELD_UNSIGNED 1

// A signed integer of 1, 2, 4 or 8 bytes.
#define RINGTRACE_FIELD_SIGNED 2

// A float or a double.
#define RINGTRACE_FIELD_FLOAT 3

// An address, of 8 bytes.
#define RINGTRACE_FIELD_ADDRESS 4

// An agent's id, of 2 or 4 bytes.
#define RINGTRACE_FIELD_AGENT 5

// An array of char that ends at its first NUL or, if it has no size, text that follows the payload.
#define RINGTRACE_FIELD_TEXT 6

// How a call ended. Later versions may add errors.
typedef enum ringtrace_status_t {
    // It worked.
    RINGTRACE_OK = 0,
    // The context was destroyed, or was made before a fork.
    RINGTRACE_ERROR_CONTEXT_NOT_FOUND = 1,
    // The buffer was destroyed, or was made before a fork.
    RINGTRACE_ERROR_BUFFER_NOT_FOUND = 2,
    // No kind has this number.
    RINGTRACE_ERROR_KIND_NOT_FOUND = 3,
    // The kind has no such operation.
    RINGTRACE_ERROR_OPERATION_NOT_FOUND = 4,
    // The context already has a route or a callback for the kind, or a new kind's name is taken.
    RINGTRACE_ERROR_ALREADY_CONFIGURED = 5,
    // The context is running.
    RINGTRACE_ERROR_CONFIGURATION_LOCKED = 6,
    // An argument is null or out of range; ringtrace_last_error says which.
    RINGTRACE_ERROR_INVALID_ARGUMENT = 7,
    // The call would wait for the callback that it was made from.
    RINGTRACE_ERROR_IN_CALLBACK = 8,
    // The timeout passed first. The work still goes on.
    RINGTRACE_ERROR_TIMED_OUT = 9,
    // The system or one of the library's tables has no more room.
    RINGTRACE_ERROR_OUT_OF_RESOURCES = 10,
    // A bug in the library.
    RINGTRACE_ERROR_INTERNAL = 11,
    // The counters or the thread trace cannot be had; ringtrace_last_error says why.
    RINGTRACE_ERROR_CANNOT_PROFILE = 12,
    // The GPU runtime cannot be traced in this process; ringtrace_last_error says what to do.
    RINGTRACE_ERROR_NOT_HOOKED = 13,
} ringtrace_status_t;

// What has happened to an executable. Later versions may add changes.
typedef enum ringtrace_executable_change_t {
    // It has been frozen: just now, or before the callback was added.
    RINGTRACE_EXECUTABLE_CREATED = 0,
    // It is about to be destroyed, or its runtime has shut down.
    RINGTRACE_EXECUTABLE_DESTROYED = 1,
} ringtrace_executable_change_t;

// How a process's part of a trace ends. Later versions may add endings.
typedef enum ringtrace_ending_t {
    // It exited normally.
    RINGTRACE_ENDING_EXITED = 0,
    // It is still running on this host, and its newest records are not in the trace yet.
    RINGTRACE_ENDING_RUNNING = 1,
    // A signal, _exit or exec cut it short, and all its records were recovered.
    RINGTRACE_ENDING_RECOVERED = 2,
    // It was cut short, or is running on another host, and its last records are missing.
    RINGTRACE_ENDING_TAIL_MISSING = 3,
    // `--max-size` has deleted all its records.
    RINGTRACE_ENDING_DELETED = 4,
    // Some of its files cannot be read.
    RINGTRACE_ENDING_UNREADABLE = 5,
    // The trace is a snapshot, which has only a part of its time.
    RINGTRACE_ENDING_SNAPSHOT = 6,
} ringtrace_ending_t;

// Which end of a call a callback is at.
typedef enum ringtrace_phase_t {
    // Before the runtime is called.
    RINGTRACE_PHASE_ENTER = 0,
    // After it has returned.
    RINGTRACE_PHASE_EXIT = 1,
} ringtrace_phase_t;

// Records from one thread's ring, in the order of their writing, lent without a copy until the
// callback returns.
typedef struct ringtrace_batch_t ringtrace_batch_t;

// The loads that were live when it was made, and all later ones. Any thread may use it.
typedef struct ringtrace_history_t ringtrace_history_t;

// How a buffer behaves. A field that is 0 has its default.
typedef struct ringtrace_buffer_options_t {
    // The sizeof this struct.
    size_t size;
    // Of each thread's ring: 1 MiB by default, and at most 1 GiB. It is rounded up to a power of
    // two, and to 8 KiB.
    size_t ring_bytes;
    // A ring that holds this much is delivered at once. The default is a quarter of it.
    size_t watermark_bytes;
    // The longest that a record waits below the watermark: 50 ms by default, and at least 1 ms.
    uint64_t interval_ns;
    // See RINGTRACE_LOSSLESS. One second by default.
    uint64_t patience_ns;
    // RINGTRACE_LOSSLESS or RINGTRACE_DISCARD.
    uint32_t on_full;
    // Unless 0, the callback has a thread of its own, so that a slow one delays no other buffer.
    uint32_t own_thread;
} ringtrace_buffer_options_t;

// Gets one batch at a time, on a thread of the library's. Its runtime calls are not traced.
typedef void (*ringtrace_batch_callback_t)(struct ringtrace_batch_t *batch, void *data);

// A callback that records are delivered to, and a ring for each thread that writes them.
typedef struct ringtrace_buffer_t {
    // Never 0, and never reused.
    uint64_t handle;
} ringtrace_buffer_t;

// What a buffer has lost so far.
typedef struct ringtrace_buffer_stats_t {
    // The sizeof this struct.
    size_t size;
    // Records that found a full ring, as of the last delivery.
    uint64_t dropped;
    // Calls, spans and kernels that began while a context ran and finished after its stop.
    uint64_t late;
    // Rings made: the most threads that have written to the buffer at one time.
    uint64_t rings;
    // Rings that could not have a file in the buffer's folder, and would not outlive a kill.
    uint64_t rings_without_file;
} ringtrace_buffer_stats_t;

// An entry of the catalog. What its type does not have is 0 or empty.
typedef struct ringtrace_definition_t {
    // The sizeof this struct.
    size_t size;
    // A RINGTRACE_DEFINITION_*, or 0 for one that this header lacks.
    uint32_t defines;
    // Its number in records.
    uint32_t id;
    // Its name.
    const char *name;
    // Words for people.
    const char *text;
    // A size.
    uint64_t bytes;
    // The XXH3-128 hash of a code object, the high byte first.
    uint8_t hash[16];
    // The `id` field of a queue's hsa_queue_t.
    uint64_t hsa_queue_id;
    // How many packets a queue holds.
    uint32_t packets;
    // The agent that a queue feeds.
    uint32_t agent;
    // The code object that a kernel is in.
    uint32_t code_object;
    // Vector registers that a work-item asks for, without the accumulators.
    uint32_t vgprs;
    // Accumulation registers that a work-item asks for.
    uint32_t accum_vgprs;
    // Scalar registers that a wave asks for.
    uint32_t sgprs;
    // How a counter is derived.
    const char *expression;
    // Why its values may be wrong.
    const char *doubt;
    // The length of the next array.
    size_t instance_count;
    // Where each of its values comes from.
    const char *const *instance_names;
} ringtrace_definition_t;

// Routes and callbacks that start and stop together. Contexts are independent, and one can be made
// at any time. Nothing can be added to one while it runs.
typedef struct ringtrace_context_t {
    // Never 0, and never reused.
    uint64_t handle;
} ringtrace_context_t;

// Gets the `data` that it was given with.
typedef void (*ringtrace_handler_t)(void *data);

// What a record is about: a RINGTRACE_KIND_*, or one from ringtrace_kind_register.
typedef uint16_t ringtrace_kind_t;

// A field of a kind's payloads. This struct never grows, so it has no `size`.
typedef struct ringtrace_field_t {
    // Its name.
    const char *name;
    // A RINGTRACE_FIELD_*.
    uint32_t holds;
    // Its offsetof. For text that follows the payload, the payload's size.
    size_t offset;
    // Its sizeof. For such text, 0.
    size_t bytes;
} ringtrace_field_t;

// An operation of a kind, from 0; for an API, a function.
typedef uint16_t ringtrace_operation_t;

// An argument of a function, as callbacks get it.
typedef struct ringtrace_argument_t {
    // The sizeof this struct.
    size_t size;
    // Its name.
    const char *name;
    // RINGTRACE_ARGUMENT_STRUCTURE or a RINGTRACE_FIELD_*. A float is shown as its bits, a pointer
    // is an address, and text is null or a C string.
    uint32_t holds;
    // The size of its C type.
    uint32_t bytes;
    // The alignment of its C type.
    uint32_t alignment;
} ringtrace_argument_t;

// One moment on all three clocks.
typedef struct ringtrace_clock_sample_t {
    // The sizeof this struct.
    size_t size;
    // The raw tick.
    uint64_t tick;
    // CLOCK_BOOTTIME.
    uint64_t boottime_ns;
    // CLOCK_REALTIME.
    uint64_t realtime_ns;
    // A tick is a cycle of the processor's time-stamp counter, and not a nanosecond of CLOCK_BOOTTIME.
    bool ticks_are_tsc;
} ringtrace_clock_sample_t;

// What a record may have besides its payload.
typedef struct ringtrace_details_t {
    // The sizeof this struct.
    size_t size;
    // For a kind with a text field of no size. With the payload it may have up to 8,144 bytes.
    const char *text;
    // Its length.
    size_t text_bytes;
    // Unless both are 0, when it happened, by ringtrace_now_ns. It must be over when it is written.
    uint64_t start_ns;
    // Its end.
    uint64_t end_ns;
} ringtrace_details_t;

// A record that has begun. Any thread may end it, and it keeps the ids of the one that began it.
typedef struct ringtrace_span_t {
    // The library's own.
    uint64_t internal[8];
} ringtrace_span_t;

// Gets a kind or an operation. It returns 0 for the next, and anything else to stop.
typedef int (*ringtrace_name_callback_t)(uint16_t number, const char *name, void *data);

// What every record has. The ringtrace_record_* functions give the rest of it. A copy of this
// struct is good for as long as its batch.
typedef struct ringtrace_record_t {
    // The sizeof this struct in the library.
    size_t size;
    // The library's own.
    const void *internal[6];
    // What the record is about.
    ringtrace_kind_t kind;
    // Its operation within that kind; for a call, the function.
    ringtrace_operation_t operation;
    // The thread that made the call or launched the work, or 0 if that is unknown.
    uint32_t thread;
    // The call's id, which the work that it launched shares. Unique in the process, not ordered.
    uint64_t correlation;
    // The external correlation id that it was made under, or 0.
    uint64_t external_correlation;
    // The beginning.
    uint64_t start_ns;
    // The end, never before the beginning.
    uint64_t end_ns;
    // For a tracer's own kind, the bytes that it wrote, aligned to 16.
    const void *payload;
    // How many there are.
    size_t payload_bytes;
    // The device's clock put the work before its submission or after it was seen to be over, so
    // the times were moved to fit.
    bool repaired;
} ringtrace_record_t;

// A batch as it lies in its ring, for a consumer that stores records to be read elsewhere.
typedef struct ringtrace_raw_batch_t {
    // The sizeof this struct.
    size_t size;
    // The ring's number within the buffer; 0 for drops by threads that got no ring.
    uint64_t ring;
    // How many 64-byte slots that ring had delivered before this batch.
    uint64_t position;
    // The slots, aligned to 64.
    const void *slots;
    // Their size.
    size_t slot_bytes;
    // How many samples ringtrace_batch_clock_sample has.
    size_t clock_sample_count;
} ringtrace_raw_batch_t;

// A kernel, as one load has it.
typedef struct ringtrace_kernel_symbol_t {
    // The sizeof this struct.
    size_t size;
    // Its mangled name, without `.kd`.
    const char *name;
    // Its hsa_executable_symbol_t.
    uint64_t handle;
    // The address by which packets name it.
    uint64_t kernel_object;
    // The hsa_loaded_code_object_t that holds it.
    uint64_t loaded_code_object;
    // That one's hsa_executable_t.
    uint64_t executable;
    // The number that its dispatches show.
    uint32_t kernel;
    // The GPU: see ringtrace_agent_info.
    uint32_t agent;
    // Bytes of arguments.
    uint32_t kernarg_bytes;
    // Their alignment.
    uint32_t kernarg_alignment;
    // Static local memory of a workgroup.
    uint32_t lds_bytes;
    // Static scratch memory of a work-item.
    uint32_t scratch_bytes;
} ringtrace_kernel_symbol_t;

// One load of a code object.
typedef struct ringtrace_loaded_code_object_t {
    // The sizeof this struct.
    size_t size;
    // The load's number in this process, from 1. Never reused.
    uint64_t load;
    // Its hsa_loaded_code_object_t.
    uint64_t handle;
    // The hsa_agent_t that it was loaded for, or 0 for a program code object.
    uint64_t agent_handle;
    // The GPU address at which it begins.
    uint64_t base;
    // The bytes that it takes there.
    uint64_t loaded_bytes;
    // What was added to each address in the ELF.
    int64_t delta;
    // Where the runtime says that it came from. It is lent, like this struct.
    const char *uri;
    // The length of `kernels`.
    size_t kernel_count;
    // Its kernels, by address.
    const struct ringtrace_kernel_symbol_t *const *kernels;
    // The ELF's number in this process, from 1, which loads of the same one share.
    uint32_t code_object;
    // That agent's number: see ringtrace_agent_info.
    uint32_t agent;
    // The file that `uri` names held it. Otherwise the library has a copy.
    bool is_file_backed;
} ringtrace_loaded_code_object_t;

// A frozen executable. It and all that it points to, but for names, are lent for one callback.
typedef struct ringtrace_executable_t {
    // The sizeof this struct.
    size_t size;
    // Its hsa_executable_t, which the runtime may use again once it is destroyed.
    uint64_t handle;
    // The length of `code_objects`.
    size_t code_object_count;
    // Its code objects, in the order of their loading.
    const struct ringtrace_loaded_code_object_t *const *code_objects;
} ringtrace_executable_t;

// Returns 0 to go on.
typedef int (*ringtrace_executable_visitor_t)(const struct ringtrace_executable_t *executable,
                                              void *data);

// Runs on the threads that freeze and destroy, on several at once. No lock is held in it, and its
// runtime calls are not traced.
typedef void (*ringtrace_executable_callback_t)(enum ringtrace_executable_change_t change,
                                                const struct ringtrace_executable_t *executable,
                                                void *data);

// A code object's ELF file.
typedef struct ringtrace_elf_t {
    // The sizeof this struct.
    size_t size;
    // Its first byte.
    const uint8_t *bytes;
    // How many there are.
    size_t length;
} ringtrace_elf_t;

// A kernel, copy, allocation, free or change of scratch memory that is about to begin.
typedef struct ringtrace_work_t {
    // The sizeof this struct in the library.
    size_t size;
    // The kind of the record that it will get.
    ringtrace_kind_t kind;
    // That record's operation.
    ringtrace_operation_t operation;
    // The thread that asked for it, or 0 if that is unknown.
    uint32_t thread;
    // Its record's correlation id.
    uint64_t correlation;
    // Its record's external correlation id. The callback may put another here.
    uint64_t external_correlation;
} ringtrace_work_t;

// Runs on the thread that submits the work, on several at once. It must launch nothing itself.
typedef void (*ringtrace_work_callback_t)(struct ringtrace_work_t *work, void *data);

// One process of a trace. It and its texts are lent for one callback.
typedef struct ringtrace_stored_process_t {
    // The sizeof this struct in the library.
    size_t size;
    // The library's own.
    const void *internal;
    // Its host's name.
    const char *host;
    // Its command line, with spaces between the words and its secrets masked.
    const char *command;
    // A line for each of the first 100 parts that were skipped. It is empty until the last call.
    const char *damage;
    // How many records found a full ring, or could not be written.
    uint64_t dropped;
    // Its PID.
    uint32_t pid;
    // Its rank, or -1 if MPI, Slurm or torchrun gave it none.
    int32_t rank;
    // How it ended.
    enum ringtrace_ending_t ending;
    // `--max-size` has deleted its oldest records.
    bool is_trimmed;
} ringtrace_stored_process_t;

// Gets each batch of a process, and then a null one. It returns 0 to go on.
typedef int (*ringtrace_stored_callback_t)(const struct ringtrace_stored_process_t *process,
                                           struct ringtrace_batch_t *batch,
                                           void *data);

// A call, as a synchronous callback sees it.
typedef struct ringtrace_call_t {
    // The sizeof this struct in the library.
    size_t size;
    // Which API.
    ringtrace_kind_t kind;
    // Which function of it.
    ringtrace_operation_t operation;
    // Which end of the call.
    enum ringtrace_phase_t phase;
    // The calling thread's id.
    uint32_t thread;
    // True on exit, if the function returns anything and the runtime shows it.
    bool has_result;
    // What it returned.
    int64_t result;
    // The function's name.
    const char *name;
    // The id that the call's record has, and the work that it launches.
    uint64_t correlation;
    // The thread's external correlation id, or 0.
    uint64_t external_correlation;
    // The length of the next two arrays.
    size_t argument_count;
    // Each is widened to 64 bits, and a struct passed by value appears as its address. Pointers
    // are the program's own, and are good only during the callback.
    const uint64_t *arguments;
    // Their names.
    const char *const *argument_names;
    // Zero on entry. What the callback leaves here then, it finds here on exit.
    uint64_t user_data;
    // The correlation id of the traced call that it was made in, or 0.
    uint64_t parent;
} ringtrace_call_t;

// Runs on the program's own threads, on several at once. Its runtime calls are not traced.
typedef void (*ringtrace_call_callback_t)(struct ringtrace_call_t *call, void *data);

// The view of an HSA_API, HIP_API or RCCL_API record.
typedef struct ringtrace_api_call_t {
    // The sizeof this struct.
    size_t size;
    // What it returned, if `has_result`.
    int64_t result;
    // The correlation id of the traced call that it was made in, or 0.
    uint64_t parent;
    // How many arguments the record keeps: the length of the next two arrays.
    size_t argument_count;
    // Their values.
    const uint64_t *arguments;
    // Their names.
    const char *const *argument_names;
    // The function returns something, and the runtime shows it.
    bool has_result;
} ringtrace_api_call_t;

// The view of a CODE_OBJECT record, whose operation says whether it is a load or an unload.
typedef struct ringtrace_code_object_load_t {
    // The sizeof this struct.
    size_t size;
    // The load's number in its process, from 1, which joins it to its unload.
    uint64_t load;
    // Its executable's hsa_executable_t.
    uint64_t executable;
    // The GPU address at which it begins.
    uint64_t base;
    // The bytes that it takes there.
    uint64_t loaded_bytes;
    // What was added to each address in the ELF.
    int64_t delta;
    // The length of the ELF.
    uint64_t elf_bytes;
    // Its XXH3-128 hash, the high byte first.
    uint8_t hash[16];
    // The `file://` URI of the file that held it. Empty if only memory did.
    const char *file;
    // The ELF's number in this process, from 1, which loads of the same one share.
    uint32_t code_object;
    // The agent, or 0 for a program code object.
    uint32_t agent;
} ringtrace_code_object_load_t;

// The view of a record's kernel.
typedef struct ringtrace_dispatch_t {
    // The sizeof this struct.
    size_t size;
    // Its mangled name, or `<unknown kernel>` if its load was not seen.
    const char *name;
    // Its place among the traced kernels of its queue, from 0. The queue and this join a
    // submission to its dispatch.
    uint64_t index;
    // When it was launched.
    uint64_t submitted_ns;
    // The id of the innermost marker range that it was launched in, or 0.
    uint64_t range;
    // The `id` field of its hsa_queue_t.
    uint64_t hsa_queue_id;
    // The kernel's number in this process, from 1, or 0 if its load was not seen.
    uint32_t kernel;
    // Its ELF, as in ringtrace_code_object_load_t, or 0 if that is unknown.
    uint32_t code_object;
    // The GPU: see ringtrace_agent_info.
    uint32_t agent;
    // The queue's number in this process, from 1. Never reused.
    uint32_t queue;
    // The HIP stream, from 1, or 0 if it is unknown.
    uint32_t stream;
    // The executable HIP graph that launched it, from 1, or 0.
    uint32_t graph;
    // Its place in that graph, the same in every replay.
    uint32_t graph_node;
    // Work-items in each dimension.
    uint32_t grid[3];
    // Work-items of one workgroup in each dimension.
    uint32_t workgroup[3];
    // Local memory of a workgroup, static and dynamic.
    uint32_t lds_bytes;
    // Scratch memory of a work-item.
    uint32_t scratch_bytes;
    // Bytes of arguments.
    uint32_t kernarg_bytes;
    // Vector registers that a work-item asks for, without the accumulators.
    uint32_t vgprs;
    // Accumulation registers that a work-item asks for.
    uint32_t accum_vgprs;
    // Scalar registers that a wave asks for.
    uint32_t sgprs;
    // The record's times are the GPU's. False for a submission, and for a kernel that could not
    // be timed.
    bool timed;
    // The program's signal could not time this kernel, so ringtrace completed that signal itself.
    bool signal_moved;
} ringtrace_dispatch_t;

// A CPU or a GPU.
typedef struct ringtrace_agent_t {
    // The sizeof this struct.
    size_t size;
    // Such as `gfx90a`.
    const char *name;
    // The name that it is sold under.
    const char *product;
    // The driver's node number, which is the same in every process on a host.
    uint32_t node;
    // Its place among the GPUs that this process sees, from 0, or -1 for a CPU.
    int32_t gpu_index;
    // Compute units, or cores.
    uint32_t compute_units;
    // Work-items in a wave.
    uint32_t wavefront_size;
    // It is ringtrace's software GPU, so its times are simulated.
    bool simulated;
} ringtrace_agent_t;

// One field of one record. Of the values, only the one for its type is set.
typedef struct ringtrace_value_t {
    // The sizeof this struct.
    size_t size;
    // The field's name.
    const char *name;
    // A RINGTRACE_FIELD_*.
    uint32_t holds;
    // An unsigned integer, an address or an agent's id.
    uint64_t unsigned_value;
    // A signed integer.
    int64_t signed_value;
    // A float or a double.
    double float_value;
    // Text, which does not end with a NUL. It is good for as long as the batch.
    const char *text;
    // Its length.
    size_t text_bytes;
} ringtrace_value_t;

// The view of a MARKER_API record. It is an instant, so a range is two that share a `range`.
typedef struct ringtrace_marker_t {
    // The sizeof this struct.
    size_t size;
    // The program's bytes, with no NUL after them: print them with "%.*s". They are good for as
    // long as the batch.
    const char *message;
    // How many there are.
    size_t message_bytes;
    // The range that it opens or closes, unique in the process, or 0.
    uint64_t range;
    // The innermost pushed range of this thread that it lies in, or 0.
    uint64_t outer_range;
    // What it names: a thread's id, an agent, a HIP device's number or a stream's address. For a
    // pause or resume, the thread's id, or 0 for all.
    uint64_t subject;
    // The message had more than 4096 bytes, and these are the first.
    bool truncated;
} ringtrace_marker_t;

// The view of a MEMORY_COPY record, whose operation is its direction.
typedef struct ringtrace_copy_t {
    // The sizeof this struct.
    size_t size;
    // Where it began to read; for a rectangle, the base of the source.
    uint64_t source_address;
    // Likewise, to write.
    uint64_t destination_address;
    // How much it moved, or 0 if a kernel made it and that is unknown.
    uint64_t bytes;
    // When it was asked for.
    uint64_t submitted_ns;
    // The id of the innermost marker range that it was made in, or 0.
    uint64_t range;
    // The agent that it read from.
    uint32_t source;
    // The agent that it wrote to.
    uint32_t destination;
    // For a rectangle: the bytes of a row, the rows of a slice, and the slices. Otherwise 0.
    uint32_t extent[3];
    // The bit of the copy engine that the program chose, or 0 if the runtime did.
    uint32_t engine;
    // The HIP stream, as in ringtrace_dispatch_t.
    uint32_t stream;
    // The executable HIP graph, likewise.
    uint32_t graph;
    // Its place in that graph.
    uint32_t graph_node;
    // The record's times are the device's. False if it could not be timed.
    bool timed;
    // Unused.
    uint8_t reserved[3];
    // A kernel of HIP's made it. That kernel has these times too, so count them for only one.
    bool by_kernel;
    // It is a further piece of a copy that HIP has split: add its bytes, but count no more copies.
    bool continued;
} ringtrace_copy_t;

// The view of a MEMORY_ALLOCATION record, whose operation says whether it is a free.
typedef struct ringtrace_allocation_t {
    // The sizeof this struct.
    size_t size;
    // The address, or the virtual-memory handle.
    uint64_t address;
    // The size asked for, on a free too. 0 if the memory is older than the hooks.
    uint64_t bytes;
    // The id of the innermost marker range that it was made in, or 0.
    uint64_t range;
    // The agent whose memory it is.
    uint32_t agent;
    // The HIP stream, as in ringtrace_dispatch_t.
    uint32_t stream;
} ringtrace_allocation_t;

// The view of a SCRATCH_MEMORY record.
typedef struct ringtrace_scratch_t {
    // The sizeof this struct.
    size_t size;
    // The size given or taken back.
    uint64_t bytes;
    // The GPU.
    uint32_t agent;
    // The queue, as in ringtrace_dispatch_t.
    uint32_t queue;
    // It is too large to keep, so it is taken back after one kernel.
    bool use_once;
    // It is the queue's second area, for small grids.
    bool alternate;
} ringtrace_scratch_t;

// The view of a PAGE_MIGRATION record.
typedef struct ringtrace_migration_t {
    // The sizeof this struct.
    size_t size;
    // The address of the first page, if it concerns pages.
    uint64_t address;
    // The size of what was migrated or unmapped.
    uint64_t bytes;
    // Why, such as `PREFETCH`. Empty if the cause is not given or not known.
    char trigger[32];
    // The GPU that it happened to; for a migration, the agent that the pages went to.
    uint32_t agent;
    // For a migration, where they came from.
    uint32_t source;
    // The driver's error number for a migration, or 0.
    int32_t error;
    // How many events the driver lost.
    uint32_t dropped;
    // The fault was a write.
    bool write;
    // The fault was served by moving pages, rather than by mapping them.
    bool migrated;
    // The driver reported only its start or only its end, so it has no length.
    bool incomplete;
} ringtrace_migration_t;

// The view of a COUNTER record: one counter's value for one kernel.
typedef struct ringtrace_counter_value_t {
    // The sizeof this struct.
    size_t size;
    // Such as `SQ_WAVES`.
    const char *name;
    // The sum of its instances.
    double value;
    // The length of the next two arrays.
    size_t instance_count;
    // The value of each instance. They are good for as long as the batch.
    const double *instances;
    // Where each comes from, such as `SE=1 INSTANCE=0`. Empty text is the whole GPU.
    const char *const *instance_names;
    // Why the value may be wrong, or empty text.
    const char *doubt;
} ringtrace_counter_value_t;

// The view of a THREAD_TRACE record: a piece of one shader engine's trace of one kernel. The
// pieces come in order.
typedef struct ringtrace_thread_trace_t {
    // The sizeof this struct.
    size_t size;
    // The piece, as AMD's decoder takes it. It is good for as long as the batch.
    const uint8_t *data;
    // Its length.
    size_t data_bytes;
    // Where it lies in the engine's trace.
    uint64_t offset;
    // The length of the engine's whole trace.
    uint64_t total_bytes;
    // The shader engine, from 0.
    uint32_t shader_engine;
    // The buffer of one of this kernel's engines filled up, so the end of its trace is missing.
    bool buffer_full;
} ringtrace_thread_trace_t;

// A set of counters, or a kind of thread trace, for any GPU. It lasts as long as the process.
typedef struct ringtrace_profile_t {
    // 0 is none.
    uint64_t handle;
} ringtrace_profile_t;

// What a thread trace follows.
typedef struct ringtrace_thread_trace_options_t {
    // The sizeof this struct.
    size_t size;
    // GPU memory for all engines together, below 4 GiB. 0 is 96 MiB.
    uint64_t buffer_bytes;
    // The shader engines, a bit each. 0 is the first.
    uint64_t shader_engine_mask;
    // The compute unit whose instructions are traced in each engine, 0 to 15.
    uint32_t target_cu;
    // On gfx9 a mask of that unit's four SIMDs, so 15 for all. On later GPUs the number of one.
    uint32_t simd;
} ringtrace_thread_trace_options_t;

// Gets a kernel's KERNEL_SUBMIT record, which is good until it returns. It gives the profile to
// measure that kernel with, or one whose handle is 0. It must launch nothing.
typedef struct ringtrace_profile_t (*ringtrace_dispatch_callback_t)(const struct ringtrace_record_t *record,
                                                                    void *data);

// Where a thread was when it made a call. Equal stacks have one id.
typedef struct ringtrace_stack_t {
    // The sizeof this struct.
    size_t size;
    // How many frames it has: see ringtrace_record_frame.
    size_t frame_count;
    // Its number in this process, from 1, or 0 if the record has no stack.
    uint32_t id;
    // Its outer frames are missing: it was too deep, or could not be followed any further.
    bool truncated;
} ringtrace_stack_t;

// A line of Python, or an address in a program or library. What it does not have is 0 or empty.
typedef struct ringtrace_frame_t {
    // The sizeof this struct.
    size_t size;
    // The Python function.
    const char *function;
    // Its source file.
    const char *file;
    // The path of the program or library.
    const char *module;
    // The GNU build id of that, in hexadecimal.
    const char *build_id;
    // An address within the call instruction, as addr2line takes it.
    uint64_t address;
    // The line of Python.
    uint32_t line;
} ringtrace_frame_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// A few words for a ringtrace_status_t. Never null.
const char *ringtrace_status_string(int status);

// The cause of this thread's latest failure, and its remedy; empty if there has been none. The
// thread's next failure overwrites it.
const char *ringtrace_last_error(void);

// Makes a buffer that passes its batches, and `data`, to `callback`. `options` may be null.
enum ringtrace_status_t ringtrace_buffer_create(const struct ringtrace_buffer_options_t *options,
                                                ringtrace_batch_callback_t callback,
                                                void *data,
                                                struct ringtrace_buffer_t *buffer);

// The same for a buffer that keeps each ring in a file of `folder`, `N.ring`, where its records
// outlive a killed process. The folder should be this buffer's alone, absolute and on a tmpfs.
// Nothing may write to the files or truncate them while the buffer lives. A normal exit deletes them.
enum ringtrace_status_t ringtrace_buffer_create_in_folder(const char *folder,
                                                          const struct ringtrace_buffer_options_t *options,
                                                          ringtrace_batch_callback_t callback,
                                                          void *data,
                                                          struct ringtrace_buffer_t *buffer);

// Changes the longest that a buffer's records wait: at least 1 ms, or RINGTRACE_FOREVER. It does
// not wait, so it may be called inside a callback.
enum ringtrace_status_t ringtrace_buffer_set_interval(struct ringtrace_buffer_t buffer,
                                                      uint64_t interval_ns);

// Returns once every record written before the call has been delivered, with those of the kernels
// that had finished by then. It is refused inside any callback.
enum ringtrace_status_t ringtrace_buffer_flush(struct ringtrace_buffer_t buffer,
                                               uint64_t timeout_ns);

// Says what a buffer has lost so far.
enum ringtrace_status_t ringtrace_buffer_stats(struct ringtrace_buffer_t buffer,
                                               struct ringtrace_buffer_stats_t *stats);

// Delivers what is left, and removes the routes of stopped contexts that lead here. Afterwards the
// callback is never entered. It is refused inside any callback, and while a running context routes
// here.
enum ringtrace_status_t ringtrace_buffer_destroy(struct ringtrace_buffer_t buffer);

// How many entries the catalog has. It names all that records refer to by number. Entries are added,
// and never changed or removed.
size_t ringtrace_definition_count(void);

// Fills `definition` with entry number `index`, from 0, in the order of their making.
enum ringtrace_status_t ringtrace_definition_get(size_t index,
                                                 struct ringtrace_definition_t *definition);

// Calls `callback` whenever the catalog may have grown, before any record refers to the new
// entries. It runs on whichever thread made them.
enum ringtrace_status_t ringtrace_context_on_definitions(struct ringtrace_context_t context,
                                                         ringtrace_handler_t callback,
                                                         void *data);

// Removes that callback, as ringtrace_context_remove_callback does others.
enum ringtrace_status_t ringtrace_context_remove_definitions_callback(struct ringtrace_context_t context);

// Gives field number `index`, from 0, of a kind that names its fields.
enum ringtrace_status_t ringtrace_kind_field(ringtrace_kind_t kind,
                                             size_t index,
                                             struct ringtrace_field_t *field);

// Fills `argument` with argument number `index`, from 0, of an API's function.
enum ringtrace_status_t ringtrace_operation_argument(ringtrace_kind_t kind,
                                                     ringtrace_operation_t operation,
                                                     size_t index,
                                                     struct ringtrace_argument_t *argument);

// CLOCK_BOOTTIME now, in nanoseconds: the clock of every time in a record.
uint64_t ringtrace_now_ns(void);

// Reads all three clocks.
enum ringtrace_status_t ringtrace_clock_sample(struct ringtrace_clock_sample_t *sample);

// Makes a stopped context.
enum ringtrace_status_t ringtrace_context_create(struct ringtrace_context_t *context);

// Sends the records of these operations of `kind` to `buffer`: with null and 0, those of all. A
// context routes a kind once.
enum ringtrace_status_t ringtrace_context_route(struct ringtrace_context_t context,
                                                ringtrace_kind_t kind,
                                                const ringtrace_operation_t *operations,
                                                size_t operation_count,
                                                struct ringtrace_buffer_t buffer);

// Sends the records of every tracer's own kinds to `buffer`, also of kinds that are registered while
// the context runs. Kinds that it routes already stay as they are.
enum ringtrace_status_t ringtrace_context_route_custom_kinds(struct ringtrace_context_t context,
                                                             struct ringtrace_buffer_t buffer);

// Exempts a context from the stop at the process's exit, so that it also sees the calls of static
// destructors. Its callbacks must then use no data that such destructors destroy.
enum ringtrace_status_t ringtrace_context_keep_running_at_exit(struct ringtrace_context_t context);

// Has the calls and kernels that begin while a context runs recorded even if they finish after its
// stop. This includes ringtrace_context_keep_running_at_exit.
enum ringtrace_status_t ringtrace_context_keep_late_work(struct ringtrace_context_t context);

// Starts a context, unless it runs. It gets the work that begins from now on. If it wants anything
// of the GPU runtime, this calls ringtrace_hook_runtime, and fails if that does.
enum ringtrace_status_t ringtrace_context_start(struct ringtrace_context_t context);

// Says whether a context runs.
enum ringtrace_status_t ringtrace_context_is_running(struct ringtrace_context_t context,
                                                     bool *running);

// Stops a context, unless it is stopped. Kernels that have finished are recorded first, and work
// that finishes later is counted as late. After a stop and a flush, nothing of the context's is
// called until it starts again, except for results that ringtrace_context_on_dispatch asked for.
// Inside a callback it does not wait.
enum ringtrace_status_t ringtrace_context_stop(struct ringtrace_context_t context);

// Flushes every buffer that the context routes to. It is refused inside any callback.
enum ringtrace_status_t ringtrace_context_flush(struct ringtrace_context_t context,
                                                uint64_t timeout_ns);

// Stops a context and removes its callbacks. Its buffers stay, with their records. It is refused
// inside any callback.
enum ringtrace_status_t ringtrace_context_destroy(struct ringtrace_context_t context);

// Registers a kind, whose records each carry `payload_bytes` bytes, for the life of the process.
// Registering the very same one again gives the same kind. Up to 16 bytes fit in one 64-byte slot.
//
// A process has at most 192 such kinds, each with 1 to 1,024 operations, names of up to 255 bytes
// and a payload of up to 8,144.
enum ringtrace_status_t ringtrace_kind_register(const char *name,
                                                const char *const *operation_names,
                                                size_t operation_count,
                                                size_t payload_bytes,
                                                ringtrace_kind_t *kind);

// The same for a kind with up to 64 named fields, which the report and the exports show.
enum ringtrace_status_t ringtrace_kind_register_with_fields(const char *name,
                                                            const char *const *operation_names,
                                                            size_t operation_count,
                                                            size_t payload_bytes,
                                                            const struct ringtrace_field_t *fields,
                                                            size_t field_count,
                                                            ringtrace_kind_t *kind);

// As ringtrace_write, for a record with text, or with times of the caller's.
enum ringtrace_status_t ringtrace_write_with(ringtrace_kind_t kind,
                                             ringtrace_operation_t operation,
                                             const void *payload,
                                             size_t payload_bytes,
                                             const struct ringtrace_details_t *details);

// Writes a record of this instant, of a registered kind, if any running context wants it.
enum ringtrace_status_t ringtrace_write(ringtrace_kind_t kind,
                                        ringtrace_operation_t operation,
                                        const void *payload,
                                        size_t payload_bytes);

// Begins a record of a registered kind. One that is never ended costs nothing, and is not written.
enum ringtrace_status_t ringtrace_span_begin(ringtrace_kind_t kind,
                                             ringtrace_operation_t operation,
                                             struct ringtrace_span_t *span);

// Ends a span and writes its record. A span ends once.
enum ringtrace_status_t ringtrace_span_end(struct ringtrace_span_t *span,
                                           const void *payload,
                                           size_t payload_bytes);

// The same with text, or with times of the caller's.
enum ringtrace_status_t ringtrace_span_end_with(struct ringtrace_span_t *span,
                                                const void *payload,
                                                size_t payload_bytes,
                                                const struct ringtrace_details_t *details);

// Gives `id` to every record that this thread makes, and to the kernels and copies that it
// launches, until the pop. All contexts share the thread's stack, which is at most 65,536 deep.
enum ringtrace_status_t ringtrace_external_push(uint64_t id);

// Pops this thread's innermost id into `id`, which may be null.
enum ringtrace_status_t ringtrace_external_pop(uint64_t *id);

// Shows `callback` every kind, in order.
enum ringtrace_status_t ringtrace_iterate_kinds(ringtrace_name_callback_t callback, void *data);

// Shows `callback` every operation of `kind`, in order.
enum ringtrace_status_t ringtrace_iterate_operations(ringtrace_kind_t kind,
                                                     ringtrace_name_callback_t callback,
                                                     void *data);

// A kind's name, such as `HSA_API`, or null if there is no such kind.
const char *ringtrace_kind_name(ringtrace_kind_t kind);

// An operation's name, such as `hsa_queue_create`, or null if there is no such operation.
const char *ringtrace_operation_name(ringtrace_kind_t kind, ringtrace_operation_t operation);

// Gives the operation of `kind` that is called `name`.
enum ringtrace_status_t ringtrace_operation_find(ringtrace_kind_t kind,
                                                 const char *name,
                                                 ringtrace_operation_t *operation);

// Calls `finish` when this process exits normally, after every context has been stopped and every
// buffer flushed. The last one given runs first. A forked child inherits none.
enum ringtrace_status_t ringtrace_at_exit(ringtrace_handler_t finish, void *data);

// Calls `restart` in each forked child, when it first traces something or uses this library. A
// child has none of its parent's contexts and buffers, so this is where to make new ones.
enum ringtrace_status_t ringtrace_on_fork_child(ringtrace_handler_t restart, void *data);

// Hooks the GPU runtime, now or when it starts. A program that traces itself calls this before its
// first HIP or HSA call, and may then start contexts at any time. It starts no runtime, and succeeds
// if there is none. It gives RINGTRACE_ERROR_NOT_HOOKED if the runtime has started without the
// library, and offers no way to join it.
enum ringtrace_status_t ringtrace_hook_runtime(void);

// Whether the runtime called `name`, such as HSA or HIP, has been hooked so far.
bool ringtrace_runtime_is_hooked(const char *name);

// Starts a thread for a tracer's own work. None of the program's signals lands on it, and its
// runtime calls are not traced.
enum ringtrace_status_t ringtrace_spawn_untraced(const char *name,
                                                 ringtrace_handler_t run,
                                                 void *data);

// Says `message` once in this process: on stderr, and in the catalog, so that traces keep it.
enum ringtrace_status_t ringtrace_warn(const char *message);

// How many records reached no buffer because their hook interrupted another on the same thread, as
// in a signal handler.
uint64_t ringtrace_unrecorded(void);

// The batch's next record, or null at its end. The next call overwrites it.
const struct ringtrace_record_t *ringtrace_batch_next(struct ringtrace_batch_t *batch);

// How many records ringtrace_batch_next has yet to give. Counting converts none of them.
size_t ringtrace_batch_count(const struct ringtrace_batch_t *batch);

// How many records this batch's ring has dropped since its previous batch. A batch may hold no
// records, and only report drops.
uint64_t ringtrace_batch_dropped(const struct ringtrace_batch_t *batch);

// Fills `raw` with the whole of a batch, whatever ringtrace_batch_next has given.
enum ringtrace_status_t ringtrace_batch_raw(const struct ringtrace_batch_t *batch,
                                            struct ringtrace_raw_batch_t *raw);

// Gives one of the samples from which the ticks in a batch's slots are converted, oldest first.
enum ringtrace_status_t ringtrace_batch_clock_sample(const struct ringtrace_batch_t *batch,
                                                     size_t index,
                                                     struct ringtrace_clock_sample_t *sample);

// Calls `visit` with each live executable, oldest first. One is not destroyed while it is being
// visited. No lock is held in `visit`, and its runtime calls are not traced.
enum ringtrace_status_t ringtrace_executables_iterate(ringtrace_executable_visitor_t visit,
                                                      void *data);

// Adds a callback, which gets CREATED exactly once for each executable: now for those that exist,
// and from then on inside each freeze. It gets DESTROYED for those alone, before the runtime
// destroys them. CREATED goes to callbacks in the order of their adding, and DESTROYED in reverse.
//
// The handles are valid in both, except for an executable that was left at hsa_shut_down. It is
// not called once the process is exiting, or in a forked child. A callback is known by its
// function and its data together, and is added once.
enum ringtrace_status_t ringtrace_executables_add_callback(ringtrace_executable_callback_t callback,
                                                           void *data);

// Removes that callback, if it is there. Afterwards no thread is in it, and its data may be freed.
// Inside a callback it does not wait, so other threads may still be in the removed one.
enum ringtrace_status_t ringtrace_executables_remove_callback(ringtrace_executable_callback_t callback,
                                                              void *data);

// Fills `kernel` with the one that packets now name by `kernel_object`.
enum ringtrace_status_t ringtrace_kernel_find(uint64_t kernel_object,
                                              struct ringtrace_kernel_symbol_t *kernel);

// Calls `visit` once, with an executable that lists only the load of this hsa_loaded_code_object_t.
// That is found from its executable's freeze until the last DESTROYED has returned.
enum ringtrace_status_t ringtrace_code_object_find(uint64_t loaded_code_object,
                                                   ringtrace_executable_visitor_t visit,
                                                   void *data);

// Gives the ELF of an hsa_loaded_code_object_t, from its executable's freeze until the last
// DESTROYED has returned. It stays valid, whatever is destroyed, until ringtrace_elf_release.
// A file-backed one is read now, which fails if its file has changed or gone.
enum ringtrace_status_t ringtrace_elf_acquire(uint64_t loaded_code_object,
                                              const struct ringtrace_elf_t **elf);

// Gives back what ringtrace_elf_acquire gave. Null is allowed.
void ringtrace_elf_release(const struct ringtrace_elf_t *elf);

// Calls `callback` as each piece of work begins that any running context will get a record of.
enum ringtrace_status_t ringtrace_context_on_work(struct ringtrace_context_t context,
                                                  ringtrace_work_callback_t callback,
                                                  void *data);

// Removes that callback, as ringtrace_context_remove_callback does others.
enum ringtrace_status_t ringtrace_context_remove_work_callback(struct ringtrace_context_t context);

// Starts keeping loads. Call it before you start the context whose dispatches it is for.
enum ringtrace_status_t ringtrace_history_create(struct ringtrace_history_t **history);

// Fills `kernel` from load number `index`, from 0, of those that held a live dispatch's kernel at
// its launch. There is more than one only if the same bytes were loaded twice on that GPU then.
// Unless `elf` is null, it gets that load's ELF, for ringtrace_elf_release.
enum ringtrace_status_t ringtrace_history_find(const struct ringtrace_history_t *history,
                                               const struct ringtrace_record_t *record,
                                               size_t index,
                                               struct ringtrace_kernel_symbol_t *kernel,
                                               const struct ringtrace_elf_t **elf);

// Frees the loads that were unloaded before this time of CLOCK_BOOTTIME. Take the time, flush, and
// then call this, or a program that keeps loading modules fills its memory.
enum ringtrace_status_t ringtrace_history_forget_unloaded(const struct ringtrace_history_t *history,
                                                          uint64_t before_ns);

// Frees a history that no thread is using. Null is allowed.
void ringtrace_history_destroy(struct ringtrace_history_t *history);

// Reads the folder that `ringtrace record -o` named, on this thread. Any thread may view a lent
// record. ringtrace_agent_info and the names of kinds and operations are those of the stored process
// only on this one, inside `callback`. A folder that cannot be read gives
// RINGTRACE_ERROR_INVALID_ARGUMENT.
enum ringtrace_status_t ringtrace_trace_read(const char *folder,
                                             ringtrace_stored_callback_t callback,
                                             void *data);

// Gives the ELF that held the kernel which a stored process's dispatches call `kernel`, for
// ringtrace_elf_release. One that was loaded from a file is read from there.
enum ringtrace_status_t ringtrace_stored_elf_acquire(const struct ringtrace_stored_process_t *process,
                                                     uint32_t kernel,
                                                     const struct ringtrace_elf_t **elf);

// Calls `callback` on entry to and exit from these operations of an API: with null and 0, all of
// them. It gets no exit without the entry, and none after a stop. A context has one callback for a
// kind.
enum ringtrace_status_t ringtrace_context_on_call(struct ringtrace_context_t context,
                                                  ringtrace_kind_t kind,
                                                  const ringtrace_operation_t *operations,
                                                  size_t operation_count,
                                                  ringtrace_call_callback_t callback,
                                                  void *data);

// Removes the callback for `kind`, if there is one, even while the context runs. Afterwards no
// thread is in it, and its data may be freed. Inside a callback it does not wait: that holds only
// once a later flush, stop or removal has returned outside any callback.
enum ringtrace_status_t ringtrace_context_remove_callback(struct ringtrace_context_t context,
                                                          ringtrace_kind_t kind);

// Fills `call` from an HSA_API, HIP_API or RCCL_API record.
enum ringtrace_status_t ringtrace_record_api_call(const struct ringtrace_record_t *record,
                                                  struct ringtrace_api_call_t *call);

// Fills `load` from a CODE_OBJECT record.
enum ringtrace_status_t ringtrace_record_code_object(const struct ringtrace_record_t *record,
                                                     struct ringtrace_code_object_load_t *load);

// Fills `dispatch` from a KERNEL_DISPATCH, KERNEL_SUBMIT, COUNTER or THREAD_TRACE record.
enum ringtrace_status_t ringtrace_record_dispatch(const struct ringtrace_record_t *record,
                                                  struct ringtrace_dispatch_t *dispatch);

// Describes the agent that views call `id`. Agents are numbered from 1, without gaps, once the
// runtime is up.
enum ringtrace_status_t ringtrace_agent_info(uint32_t id, struct ringtrace_agent_t *agent);

// Fills `value` with field number `index`, from 0, of a record whose kind names its fields. An
// index past the last gives RINGTRACE_ERROR_INVALID_ARGUMENT. COLLECTIVE, COMMUNICATOR, FAULT,
// STREAM and THREAD_NAME have no struct, and are read in this way.
enum ringtrace_status_t ringtrace_record_field(const struct ringtrace_record_t *record,
                                               size_t index,
                                               struct ringtrace_value_t *value);

// Fills `marker` from a MARKER_API record.
enum ringtrace_status_t ringtrace_record_marker(const struct ringtrace_record_t *record,
                                                struct ringtrace_marker_t *marker);

// Fills `copy` from a MEMORY_COPY record.
enum ringtrace_status_t ringtrace_record_copy(const struct ringtrace_record_t *record,
                                              struct ringtrace_copy_t *copy);

// Fills `allocation` from a MEMORY_ALLOCATION record.
enum ringtrace_status_t ringtrace_record_allocation(const struct ringtrace_record_t *record,
                                                    struct ringtrace_allocation_t *allocation);

// Fills `scratch` from a SCRATCH_MEMORY record.
enum ringtrace_status_t ringtrace_record_scratch(const struct ringtrace_record_t *record,
                                                 struct ringtrace_scratch_t *scratch);

// Fills `migration` from a PAGE_MIGRATION record.
enum ringtrace_status_t ringtrace_record_migration(const struct ringtrace_record_t *record,
                                                   struct ringtrace_migration_t *migration);

// Fills `value` from a COUNTER record.
enum ringtrace_status_t ringtrace_record_counter(const struct ringtrace_record_t *record,
                                                 struct ringtrace_counter_value_t *value);

// Fills `piece` from a THREAD_TRACE record.
enum ringtrace_status_t ringtrace_record_thread_trace(const struct ringtrace_record_t *record,
                                                      struct ringtrace_thread_trace_t *piece);

// Makes a set of counters that fit in one pass. `definitions` adds to the built-in ones, and may
// be null; `ringtrace counters --as-definitions` prints ROCm's in that form. It fails if AMD's
// aqlprofile is not installed. The names are checked by ringtrace_profile_prepare.
enum ringtrace_status_t ringtrace_profile_counters(const char *const *names,
                                                   size_t name_count,
                                                   const char *definitions,
                                                   struct ringtrace_profile_t *profile);

// Makes a kind of thread trace. Null options are compute unit 1 of the first engine, with all its
// SIMDs. It fails if AMD's aqlprofile is not installed, or an option is out of range.
enum ringtrace_status_t ringtrace_profile_thread_trace(const struct ringtrace_thread_trace_options_t *options,
                                                       struct ringtrace_profile_t *profile);

// Builds a profile's packets for the GPU that views call `agent`, to learn whether that can be
// done. Otherwise the first kernel does it, and a failure is only a warning.
enum ringtrace_status_t ringtrace_profile_prepare(struct ringtrace_profile_t profile,
                                                  uint32_t agent);

// Frees a profile's buffers on every GPU, once the kernels that use them have finished. It may
// still be chosen, and then builds them again.
enum ringtrace_status_t ringtrace_profile_release(struct ringtrace_profile_t profile);

// Calls `callback` as each kernel is launched, on that thread or one of the runtime's. The first
// context to give a profile decides. This is the context's callback for KERNEL_DISPATCH.
//
// The results go to the buffers that running contexts route COUNTER or THREAD_TRACE to at the
// launch, even if those contexts stop before the kernel ends. While this context runs, kernels
// take turns, and a measured one has its GPU to itself.
enum ringtrace_status_t ringtrace_context_on_dispatch(struct ringtrace_context_t context,
                                                      ringtrace_dispatch_callback_t callback,
                                                      void *data);

// While the context runs, launches, copies, waits, allocations and collectives get the stack of the
// thread that made them, in every context's records.
enum ringtrace_status_t ringtrace_context_capture_stacks(struct ringtrace_context_t context);

// Fills `stack` from a record of any kind.
enum ringtrace_status_t ringtrace_record_stack(const struct ringtrace_record_t *record,
                                               struct ringtrace_stack_t *stack);

// Fills `frame` with frame number `index` of a record's stack, from 0, the innermost.
enum ringtrace_status_t ringtrace_record_frame(const struct ringtrace_record_t *record,
                                               size_t index,
                                               struct ringtrace_frame_t *frame);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RINGTRACE_H */
