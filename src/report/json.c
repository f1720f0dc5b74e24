/* The JSON report, which doc/report.schema.json describes. */
#include "report/formats.h"
#include "report/json_builders.h"
#include "report/json_gpu.h"
#include "report/json_layers.h"

#define SCHEMA_VERSION 1
/* Enough digits for a time since 1970, to the millisecond. */
#define REAL_DIGITS 13

struct writer {
    struct hs_view view;
    bool with_steps;
};

static json_t *with_usage(const struct writer *writer, json_t *object, const struct hs_usage *usage)
{
    const hs_string_list *devices = &writer->view.report->devices;
    json_t *by_device = json_object();
    for (size_t device = 0; device < devices->count; device++) {
        int64_t bytes = hs_view_amount(&writer->view, usage, device);
        if (bytes)
            by_device = with_keyed(by_device, devices->items[device], json_integer(bytes));
    }
    object = with(object, "tensor_bytes", by_device);
    object = with(object, "graph_nodes", integer(usage->graph_nodes));
    object = with(object, "host_bytes", integer(usage->host_bytes));
    return with(object, "native_bytes", integer(usage->native_bytes));
}

/* A new object that starts with the path. */
static json_t *named(const struct writer *writer, const char *path, const struct hs_path *steps)
{
    json_t *object = with(json_object(), "path", words(path));
    return writer->with_steps ? with(object, "steps", ARRAY_OF(step, steps, words(step->text))) : object;
}

static json_t *tallies(const hs_subtotals *list)
{
    return ARRAY_OF(tally, list,
                    json_pack("{so so so}", "name", words(tally->name), "count", integer(tally->count),
                              "bytes", integer(tally->bytes)));
}

static json_t *chain_json(const struct hs_chain *chain)
{
    json_t *steps = ARRAY_OF(step, &chain->steps,
                             json_pack("{so so}", "step", words(step->step.text), "type", words(step->type)));
    return json_pack("{so so}", "root", words(chain->root), "steps", steps);
}

static json_t *part_json(const struct writer *writer, const struct hs_retained_child *part)
{
    return with_usage(writer, with(named(writer, part->path, &part->steps), "type", words(part->type)),
                      &part->usage);
}

static json_t *contents_json(const struct writer *writer, const struct hs_contents *contents)
{
    json_t *object = with(json_object(), "types", tallies(&contents->types));
    object = with(object, "tensors", tallies(&contents->tensors));
    object = with(object, "graph_nodes", tallies(&contents->graph_nodes));
    object = with(object, "saved", tallies(&contents->saved));
    object = with(object, "saved_in_words", tallies(&contents->saved_in_words));
    object = with(object, "native", tallies(&contents->native));
    object = with(object, "children", ARRAY_OF(child, &contents->children, part_json(writer, child)));
    return with(object, "kept_by", ARRAY_OF(chain, &contents->kept_by, chain_json(chain)));
}

static json_t *holder_json(const struct writer *writer, const struct hs_holder *row)
{
    json_t *object = named(writer, row->path, &row->steps);
    object = with(object, "also_held_by", ARRAY_OF(owner, &row->also_held_by, words(*owner)));
    object = with(object, "has_more_owners", json_boolean(row->has_more_owners));
    object = with(object, "root", words(row->root));
    object = with(object, "location", string(row->location));
    object = with(object, "function", string(row->function));
    object = with(object, "type", words(row->type));
    object = with(object, "length", integer(row->length));
    object = with(object, "capacity", integer(row->capacity));
    object = with(object, "summary", words(row->summary));
    object = with(object, "tensors", integer(row->tensors));
    object = with_usage(writer, object, &row->usage);
    bool knows_residency = writer->view.report->knows_residency;
    object =
        with(object, "untouched_bytes",
             integer(knows_residency ? row->untouched.tensor_bytes + row->untouched.host_bytes : HS_UNKNOWN));
    return row->contents ? with(object, "contents", contents_json(writer, row->contents)) : object;
}

static json_t *growth_row_json(const struct writer *writer, const struct hs_holder *row)
{
    json_t *rates = json_pack("{so so so so}", "tensor_bytes", real(hs_view_tensor_rate(&writer->view, row)),
                              "graph_nodes", real(row->per_second.graph_nodes), "host_bytes",
                              real(row->per_second.host_bytes), "items", real(row->per_second.items));
    return with(with(holder_json(writer, row), "per_second", rates), "is_steady",
                json_boolean(row->is_steady));
}

/* What the rows that were not chosen hold. */
static json_t *omitted_json(const struct writer *writer, const hs_holder_list *rows, const hs_ranking *chosen)
{
    const struct hs_view *view = &writer->view;
    HS_AUTO_FREE int64_t *sums = hs_alloc(hs_host_measure(view) + 1, sizeof(*sums));
    if (!sums)
        return NULL;
    for (size_t measure = 0; measure <= hs_host_measure(view); measure++) {
        hs_vec_each (row, rows)
            sums[measure] += hs_view_amount(view, &row->usage, measure);
        hs_vec_each (shown, chosen)
            sums[measure] -= hs_view_amount(view, &shown->row->usage, measure);
    }
    struct hs_usage usage = {sums, sums[hs_graph_measure(view)], sums[hs_host_measure(view)], 0};
    hs_vec_each (row, rows)
        usage.native_bytes += row->usage.native_bytes;
    hs_vec_each (shown, chosen)
        usage.native_bytes -= shown->row->usage.native_bytes;
    return with_usage(writer, json_pack("{sI}", "rows", (json_int_t)(rows->count - chosen->count)), &usage);
}

static json_t *with_holders(const struct writer *writer, json_t *object)
{
    const hs_holder_list *rows = &writer->view.report->holders;
    HS_AUTO_VEC hs_ranking chosen = {0};
    if (!writer->view.report->inspection)
        hs_view_choose(&writer->view, rows, &chosen);
    object = with(object, "holders", ARRAY_OF(shown, &chosen, holder_json(writer, shown->row)));
    return with(object, "omitted", omitted_json(writer, rows, &chosen));
}

static json_t *part_sizes(const struct hs_resident_part *parts, size_t count)
{
    json_t *object = json_object();
    for (size_t index = 0; index < count; index++)
        object = with(object, parts[index].key, integer(parts[index].bytes));
    return object;
}

static const char *const RESOURCE_KEYS[HS_RESOURCE_KINDS] = {"memory_files", "disk_files", "workers",
                                                             "threads"};

static json_t *resource_json(const struct hs_resource_row *row)
{
    return json_pack("{ss so so so so}", "kind", RESOURCE_KEYS[row->kind], "path",
                     string(row->owner ? row->owner->path : NULL), "count", integer(row->count), "bytes",
                     integer(row->bytes), "example", words(row->example));
}

static json_t *resource_changes(const struct hs_growth *growth)
{
    json_t *object = json_object();
    for (size_t kind = 0; kind < HS_RESOURCE_KINDS; kind++)
        object = with(object, RESOURCE_KEYS[kind],
                      json_pack("{so so}", "count", integer(growth->resources[kind].count.change), "bytes",
                                integer(growth->resources[kind].bytes.change)));
    return object;
}

static json_t *with_growth(const struct writer *writer, json_t *object, const struct hs_growth *growth)
{
    HS_AUTO_VEC hs_ranking chosen = {0};
    hs_view_choose(&writer->view, &growth->rows, &chosen);
    object = with(object, "growth", ARRAY_OF(shown, &chosen, growth_row_json(writer, shown->row)));

    json_t *summary = with(json_object(), "seconds", real(growth->seconds));
    summary = with(summary, "looks", integer(growth->looks));
    summary = with(summary, "rss", integer(growth->rss_change));
    summary = with(summary, "parts", part_sizes(growth->parts.items, growth->parts.count));
    summary =
        with(summary, "seconds_to_limit", real_if(growth->seconds_to_limit >= 0, growth->seconds_to_limit));
    summary = with(summary, "resources", resource_changes(growth));
    summary = with(summary, "omitted", omitted_json(writer, &growth->rows, &chosen));
    return with(object, "growth_summary", summary);
}

static json_t *process_json(const struct hs_process_row *process)
{
    json_t *object = with(json_object(), "pid", integer(process->pid));
    object = with(object, "rank", integer(process->rank));
    object = with(object, "host", string(process->host));
    object = with(object, "command", words(process->command));
    object = with(object, "source", words(process->source));
    object = with(object, "python", words(process->python));
    object = with(object, "python_layout", words(process->python_layout));
    object = with(object, "torch", string(process->torch));
    object = with(object, "torch_layout", string(process->torch_layout));
    object = with(object, "pause_seconds", real_if(process->pause_seconds >= 0, process->pause_seconds));
    object = with(object, "started_at", real_if(process->started_at > 0, process->started_at));
    object = with(object, "captured_at", real_if(process->captured_at > 0, process->captured_at));
    object = with(object, "signal", integer(process->signal ? process->signal : HS_UNKNOWN));
    object = with(object, "signal_name", string(hs_signal_name(process->signal)));
    object = with(object, "trigger", string(process->trigger));
    return with(object, "missing_bytes", integer(process->missing_bytes));
}

static json_t *memory_json(const struct hs_resident_memory *memory)
{
    json_t *details = json_object();
    hs_vec_each (part, &memory->parts)
        details = with(details, part->key,
                       json_pack("{so so}", "title", words(part->title), "groups", tallies(&part->groups)));

    json_t *object = with(json_object(), "rss", integer(memory->rss));
    object = with(object, "parts", part_sizes(memory->parts.items, memory->parts.count));
    object = with(object, "part_details", details);
    object = with(object, "swap", integer(memory->swap));
    object = with(object, "limit", integer(memory->limit));
    object = with(object, "limit_used", integer(memory->limit_used));
    object = with(object, "job_bytes", integer(memory->job_bytes));
    return with(object, "allocator", string(memory->allocator));
}

static json_t *child_json(const struct hs_child_row *child)
{
    return json_pack("{so so so so so so so}", "pid", integer(child->pid), "parent", integer(child->parent),
                     "name", words(child->name), "rss", integer(child->rss), "pss", integer(child->pss),
                     "uss", integer(child->uss), "copied_bytes", integer(child->copied_bytes));
}

static json_t *finding_json(const struct hs_finding *finding)
{
    return json_pack("{so so so so so so so so sb}", "kind", words(finding->kind), "path",
                     words(finding->path), "message", words(finding->message), "fix", words(finding->fix),
                     "advice", string(finding->advice), "location", string(finding->location), "function",
                     string(finding->function), "bytes", integer(finding->bytes), "grows", finding->grows);
}

static json_t *excuse_json(const struct hs_excuse *excuse)
{
    return json_pack("{so so so}", "kind", words(excuse->kind), "path", words(excuse->path), "reason",
                     words(excuse->reason));
}

static json_t *conclusion_json(const struct hs_conclusion *conclusion)
{
    return json_pack("{so so sb sb}", "message", string(conclusion->message), "path",
                     string(conclusion->path), "is_clear", conclusion->is_clear, "needs_more_looks",
                     conclusion->needs_more_looks);
}

static json_t *thread_json(const struct hs_stack *stack)
{
    json_t *frames =
        ARRAY_OF(frame, &stack->frames,
                 json_pack("{so so so}", "function", words(frame->function), "file", words(frame->file),
                           "line", integer(frame->line > 0 ? frame->line : HS_UNKNOWN)));
    return json_pack("{so so so so}", "id", integer(stack->thread_id), "name", string(stack->name),
                     "exception", string(stack->exception), "frames", frames);
}

static json_t *sample_json(const struct hs_sample *sample)
{
    return json_pack("{so so so so}", "seconds", real(sample->seconds), "rss", integer(sample->rss),
                     "all_tensor_bytes", integer(sample->tensor_bytes), "graph_nodes",
                     integer(sample->graph_nodes));
}

static json_t *warnings_json(const struct hs_view *view)
{
    json_t *warnings = ARRAY_OF(warning, &view->report->warnings, words(*warning));
    if (!hs_view_misses_device(view))
        return warnings;
    HS_AUTO_TEXT struct hs_text note = {0};
    hs_view_explain_missed_device(view, &note);
    return appended(warnings, words(note.items));
}

static json_t *inspection_json(const struct writer *writer, const struct hs_inspection *inspection)
{
    json_t *address =
        inspection->address ? json_sprintf("%#jx", (uintmax_t)inspection->address) : json_null();
    return with(holder_json(writer, &inspection->subject), "address", address);
}

static json_t *report_json(const struct hs_report *report, const struct hs_render_options *options,
                           bool with_steps)
{
    const struct writer writer = {{report, options}, with_steps};
    json_t *totals = json_pack("{so so}", "python_objects", integer(report->python_objects), "tensors",
                               integer(report->tensors));
    json_t *object =
        json_pack("{si so so}", "schema", SCHEMA_VERSION, "process", process_json(&report->process), "totals",
                  with_usage(&writer, totals, &report->totals));
    object = with(object, "findings", ARRAY_OF(finding, &report->findings, finding_json(finding)));
    object = with(object, "excused", ARRAY_OF(excuse, &report->excused, excuse_json(excuse)));
    object = with(object, "conclusion", conclusion_json(&report->conclusion));
    if (report->inspection)
        object = with(object, "inspection", inspection_json(&writer, report->inspection));
    if (report->growth)
        object = with_growth(&writer, object, report->growth);
    object = with_holders(&writer, object);
    object = hs_json_with_layers(&writer.view, object, with_steps);
    object =
        with(object, "memory", hs_json_with_gpus(memory_json(&report->memory), &writer.view, with_steps));
    object = with(object, "children", ARRAY_OF(child, &report->children, child_json(child)));
    object = with(object, "resources", ARRAY_OF(row, &report->resources, resource_json(row)));
    object = with(object, "knows_open_files", json_boolean(report->knows_open_files));
    object = with(object, "threads", ARRAY_OF(stack, &report->stacks, thread_json(stack)));
    object = with(object, "timeline", ARRAY_OF(sample, &report->timeline, sample_json(sample)));
    return with(object, "warnings", warnings_json(&writer.view));
}

static json_t *outlier_json(const struct hs_job_report *job)
{
    hs_vec_each (rank, &job->ranks)
        if (*rank == job->outlier)
            return json_pack("{so so so so so}", "index", integer(rank - job->ranks.items), "rank",
                             integer((*rank)->process.rank), "pid", integer((*rank)->process.pid), "path",
                             words(job->outlier_path), "message", words(job->outlier_message));
    return json_null();
}

static json_t *missing_json(const struct hs_missing_process *missing)
{
    return json_pack("{so so so}", "host", words(missing->host), "pid", integer(missing->pid), "reason",
                     words(missing->reason));
}

static int append_chunk(const char *bytes, size_t length, void *out)
{
    hs_text_append_bytes(out, bytes, length);
    return 0;
}

static struct hs_error *write_subject(struct hs_subject subject, const struct hs_render_options *options,
                                      bool for_page, struct hs_text *out)
{
    const struct hs_job_report *job = subject.job;
    json_auto_t *root =
        job ? json_pack("{si so so so}", "schema", SCHEMA_VERSION, "outlier", outlier_json(job), "missing",
                        ARRAY_OF(missing, &job->missing, missing_json(missing)), "ranks",
                        ARRAY_OF(rank, &job->ranks, report_json(*rank, options, for_page)))
            : report_json(subject.report, options, for_page);
    size_t flags = JSON_REAL_PRECISION(REAL_DIGITS) | (for_page ? JSON_COMPACT : JSON_INDENT(2));
    if (!root || json_dump_callback(root, append_chunk, out, flags) != 0)
        return hs_error_no_memory();
    hs_text_append(out, "\n");
    return NULL;
}

struct hs_error *hs_write_json(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out)
{
    return write_subject(subject, options, false, out);
}

struct hs_error *hs_write_page_json(struct hs_subject subject, const struct hs_render_options *options,
                                    struct hs_text *out)
{
    return write_subject(subject, options, true, out);
}
