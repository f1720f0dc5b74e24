/*
 * The table of advice. To add an entry, give its clues and its text here, and write the program
 * fixtures/advice/NAME.py that leaks through the real library and stops when the advice is followed.
 */
#include "findings/advice.h"

const struct hs_advice hs_advice_table[] = {
    {.name = "anomaly-mode",
     .clues = {{HS_ATTRIBUTE_OF, "torch.autograd.graph.Node.metadata", "traceback_"}},
     .text = "Anomaly detection is on, and stores a stack trace in every graph node: remove "
             "torch.autograd.set_detect_anomaly(True) or detect_anomaly()."},
    {.name = "hooks",
     .clues = {{HS_ATTRIBUTE_OF, "torch.nn.modules.module.Module", "_*_hooks"},
               {HS_ATTRIBUTE_OF, "torch.Tensor", "_*_hooks"},
               {HS_ATTRIBUTE_OF, "torch.optim.optimizer.Optimizer", "_*_hooks"}},
     .text = "A hook stays registered, with all that it refers to, until it is removed. Keep the handle "
             "that register_..._hook() returns and call handle.remove(), or register the hook only once."},
    {.name = "torchmetrics-state",
     .clues = {{HS_ATTRIBUTE_OF, "torchmetrics.metric.Metric", NULL}},
     .text = "This torchmetrics metric keeps every update until it is reset: call its reset() after "
             "compute(). For curves such as AUROC, thresholds=200 makes the state constant in size."},
    {.name = "pyplot-figures",
     .clues = {{HS_HOLDS, "matplotlib.backend_bases.FigureManagerBase", NULL}},
     .text = "pyplot keeps every figure until it is closed: call plt.close(figure) after saving or logging "
             "it."},
    {.name = "cycle",
     .clues = {{HS_ATTRIBUTE_OF, "itertools.cycle", "list"}},
     .text = "itertools.cycle keeps every item of its first pass, to replay them. Iterate afresh instead, "
             "in a generator: `while True: yield from loader`."},
    {.name = "logging-handlers",
     .clues = {{HS_HOLDS, "logging.Handler", NULL},
               {HS_ATTRIBUTE_OF, "logging.handlers.BufferingHandler", "buffer"}},
     .text = "A logger keeps each handler, and a buffering handler keeps each record with its arguments. "
             "Call logger.removeHandler(handler) and handler.close() when you are done with one, or add it "
             "only once."},
    {.name = "executor-queue",
     .clues = {{HS_HOLDS, "concurrent.futures.*._WorkItem", NULL},
               {HS_ATTRIBUTE_OF, "concurrent.futures._base.Executor", "_work_queue"}},
     .text = "Work is submitted faster than the executor does it, and its queue has no bound. Limit what "
             "is pending: acquire a semaphore before submit(), and release it in "
             "future.add_done_callback()."},
    {.name = "futures",
     .clues = {{HS_HOLDS, "concurrent.futures._base.Future", NULL}},
     .text = "A future keeps its result for as long as it lives. Remove each one from this collection once "
             "you have called its result()."},
    {.name = "asyncio-tasks",
     .clues = {{HS_HOLDS, "*asyncio*.Task", NULL}},
     .text = "A task keeps its result for as long as it lives. Drop each when it ends: keep them in a set, "
             "with task.add_done_callback(tasks.discard)."},
    {.name = "asyncio-waiting",
     .clues = {{HS_ATTRIBUTE_OF, "asyncio.locks.*", "_waiters"},
               {HS_ATTRIBUTE_OF, "asyncio.queues.Queue", "_getters"},
               {HS_ATTRIBUTE_OF, "asyncio.queues.Queue", "_putters"},
               {HS_HOLDS, "asyncio.events.TimerHandle", NULL}},
     .text = "These are asyncio tasks that are still waiting, with their local variables. Give the wait a "
             "timeout with asyncio.wait_for(), cancel them, or start a new task only when an earlier one "
             "has ended."},
    {.name = "queues",
     .clues = {{HS_ATTRIBUTE_OF, "queue.Queue", "queue"},
               {HS_ATTRIBUTE_OF, "asyncio.queues.Queue", "_queue"}},
     .text = "This queue is filled faster than it is emptied. Give it a small maxsize, so that put() "
             "waits, and check that its consumer is still running."},
    {.name = "loader-workers",
     .clues = {{HS_HOLDS, "torch.utils.data.dataloader.DataLoader", NULL},
               {HS_HOLDS, "torch.utils.data.dataloader._BaseDataLoaderIter", NULL},
               {HS_MULTIPLIES, "torch.utils.data.dataloader._MultiProcessingDataLoaderIter", NULL}},
     .also_explains = "workers-pile-up",
     .text = "A DataLoader with persistent_workers, or an unfinished iterator over any DataLoader, keeps "
             "its worker processes until it is dropped. Make the loader once and reuse it, or drop the old "
             "ones."},
    {.name = "shared-memory",
     .clues = {{HS_HOLDS, "multiprocessing.shared_memory.SharedMemory", NULL}},
     .text = "A shared memory segment stays mapped until it is closed. Call close() on each when you have "
             "read it, unlink() it once, and drop it."},
    {.name = "arrow-slices",
     .clues = {{HS_HOLDS, "pyarrow.lib._Tabular", NULL},
               {HS_HOLDS, "pyarrow.lib.Table", NULL},
               {HS_HOLDS, "pyarrow.lib.Array", NULL},
               {HS_HOLDS, "pyarrow.lib.ChunkedArray", NULL}},
     .text = "An Arrow slice is a view that keeps the buffers of its whole table. If these are slices, "
             "store copies: table.take(rows), or to_pylist().",
     .keeps_fix = true},
    {.name = "trainer-logits",
     .clues = {{HS_ATTRIBUTE_OF, "transformers.trainer_pt_utils.EvalLoopContainer", NULL}},
     .text = "The Hugging Face Trainer gathers the logits of the whole evaluation set for compute_metrics. "
             "Pass preprocess_logits_for_metrics to reduce each batch's, as with argmax. "
             "eval_accumulation_steps only moves them from the GPU to host memory."},
    {.name = "lightning-predictions",
     .clues = {{HS_ATTRIBUTE_OF, "*lightning*._PredictionLoop", "_predictions"}},
     .text = "Lightning keeps what every predict_step returns. Call trainer.predict(..., "
             "return_predictions=False), and save the results with a BasePredictionWriter."},
    {.name = "lightning-outputs",
     .clues = {{HS_ATTRIBUTE_OF, "*lightning*.LightningModule", NULL}},
     .text = "Lightning does not clear what a module collects from its steps. If these are step outputs, "
             "clear them in on_train_epoch_end() or on_validation_epoch_end(), or pass each value to "
             "self.log() instead.",
     .keeps_fix = true},
    {.name = "profiler",
     .kind = "profiler-running",
     .text = "Call prof.stop() after a few steps, or leave its with block, or give it a schedule "
             "that ends: schedule(wait=1, warmup=1, active=3, repeat=1)."},
    {.name = "summary-writers",
     .clues = {{HS_HOLDS, "torch.utils.tensorboard.writer.SummaryWriter", NULL},
               {HS_MULTIPLIES, "tensorboard.summary.writer.event_file_writer._AsyncWriterThread", NULL}},
     .text = "Each TensorBoard SummaryWriter keeps a thread, a file and its last event until it is closed. "
             "Call writer.close(), or make one writer and reuse it."},
    {.name = "recompiling",
     .path = "*__compiled_fn_*", /* each version is also a global of the user's module */
     .clues = {{HS_MULTIPLIES, "torch._dynamo.guards.Guard*Manager*", NULL},
               {HS_MULTIPLIES, "torch._guards.CompileId", NULL}},
     .text = "torch.compile keeps compiling, and keeps every version. Run with TORCH_LOGS=recompiles to "
             "see why. If shapes vary, pass dynamic=True or pad them; and call torch.compile once, outside "
             "the loop."},
    {.name = "atexit-callbacks",
     .path = "<atexit callbacks>*",
     .text = "atexit keeps each callback, and the object of a bound method, until the process ends. Call "
             "atexit.unregister() with it when the object is closed."},
    {.name = "finalizers",
     .clues = {{HS_HOLDS, "weakref.finalize", NULL}},
     .text =
         "A finalizer's function and arguments must not refer to the object, as its bound method does, or "
         "the object never dies. Pass weakref.finalize a plain function, and only what that must release."},
    {.name = "context-variables",
     .path = "<thread *>.context*",
     .text =
         "A context keeps every ContextVar that was set in it. If one is made for each call, make it once, "
         "in a module, or reset() it.",
     .keeps_fix = true},
    {.name = "warning-registry",
     .path = "*__warningregistry__*",
     .text = "Python remembers the text of each warning, to show it only once. Keep the text constant, or "
             "report what varies through logging."},
    {.name = "bound-methods",
     .clues = {{HS_HOLDS, "method", NULL}},
     .text =
         "Its items are bound methods, and each keeps its whole object. Unsubscribe an object that is done "
         "with, or store weakref.WeakMethod(method)."},
    {0},
};
