// The progress of the server's one long job.

import { get } from "./api.js";
import { button, count, h, plural, show } from "./dom.js";
import { mutate } from "./mutation.js";

const POLL_MS = 700;

/** Draw it in `progress` if it is of this page's `kind`, and keep `start` disabled while any job runs. */
export async function watchTask(kind, progress, start, signal, whenDone) {
  const redraw = () => signal.aborted || watchTask(kind, progress, start, signal, whenDone);
  clearTimeout(progress.pollTimer);
  const task = await get("task").catch((error) => {
    progress.pollTimer = setTimeout(redraw, 4 * POLL_MS); // the job goes on while the connection is down
    throw error;
  });
  const running = task.state === "running";
  const left = task.seconds_left > 0 && `, about ${plural(Math.ceil(task.seconds_left / 60), "minute")} left`;
  const failures = Object.entries(task.failures);
  // One button for the whole job, so that it stays disabled through a redraw.
  if (progress.taskId !== task.id) {
    progress.taskId = task.id;
    progress.stopButton = button("Stop", () => mutate("DELETE /api/task", { body: { id: task.id }, refresh: redraw }));
  }
  const stop = progress.stopButton;
  progress.hidden = !running && task.kind !== kind;
  start.disabled = running;
  show(
    progress,
    running && [
      h("p", task.step, task.total > 0 && [`: ${count(task.done)} of ${count(task.total)}`, left]),
      h("progress", task.total > 0 && { value: task.done, max: task.total }),
    ],
    task.messages.map((message, index) =>
      h(running || index < task.messages.length - 1 ? "p.muted" : task.state === "failed" ? "p.problem" : "p", message),
    ),
    failures.map(([file, cause]) => h("p.problem", `${file}: ${cause}`)),
    task.failure_count > failures.length && h("p.problem", `And ${count(task.failure_count - failures.length)} more.`),
    running && stop,
    task.state === "done" && (await whenDone()),
  );
  clearTimeout(progress.pollTimer);
  if (running) progress.pollTimer = setTimeout(redraw, POLL_MS);
}
