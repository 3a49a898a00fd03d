// Whether the pipeline is working, slow or stuck. docs/monitoring.md lists the verdicts.

const SLOW_SECONDS = 10;
const SLOW_BATCHES = 10;

const verdict = (word, tone, reason) => ({ word, tone, reason });
const timeLeft = (seconds) => (seconds ? `, about ${duration(Math.ceil(seconds))} left` : "");

function whySlow(status, figures) {
  if (status.busy_seconds) return `One step has taken ${duration(status.busy_seconds)} so far.`;
  if (status.checkpoint.writing_seconds >= SLOW_SECONDS)
    return `A checkpoint has been under way for ${duration(status.checkpoint.writing_seconds)}.`;
  const sink = status.sinks.find(({ staged_batches }) => staged_batches >= SLOW_BATCHES);
  if (sink) return `${count(sink.staged_batches)} batches wait for ${sink.name}.`;
  // A fill or a restore keeps input waiting on purpose.
  if (status.fill || status.cluster?.restore.running) return null;
  if (figures.stillSeconds >= SLOW_SECONDS)
    return `Input is waiting, and none has been read for ${duration(figures.stillSeconds)}.`;
  const growing = figures.backlogs.find(
    ({ seconds, shrinks }) => seconds >= SLOW_SECONDS && shrinks < 0,
  );
  if (!growing || !figures.loads.length) return null;
  return `Input comes faster than it is read: ${amountOf(growing.amount, growing.unit)} behind.`;
}

function judge(status, figures) {
  if (status.state === "failed") return verdict("Failed", "bad", "The run has ended.");
  if (status.state === "stopped")
    return verdict("Stopped", "quiet", "The pipeline is not running.");
  if (status.state === "stalled")
    return verdict("Stuck", "bad", "Work is held up until this is put right.");
  if (!status.relations.length)
    return verdict("Starting", "busy", "Recovering from the last checkpoint.");
  const slowness = whySlow(status, figures);
  if (slowness) return verdict("Slow", "warn", slowness);

  const reading = figures.readRate
    ? `Reading ${brief(figures.readRate)} records a second`
    : "Input is waiting to be read";
  if (status.problems.length)
    return verdict("Needs attention", "warn", "The pipeline is running, but not all is well.");
  const longest = Math.max(0, ...figures.loads.map(({ secondsLeft }) => secondsLeft ?? 0));
  if (status.state === "loading")
    return verdict(
      "Loading",
      "busy",
      figures.readRate ? `${reading}${timeLeft(longest)}.` : "The tables are not complete yet.",
    );
  if (figures.loads.length)
    return verdict("Catching up", "busy", `${reading}${timeLeft(longest)}.`);
  if (figures.readRate) return verdict("Working", "good", `${reading}, and keeping up.`);
  const hasWork = status.calls.waiting_inputs || [...figures.rates.values()].some(Boolean);
  if (hasWork) return verdict("Working", "good", "Finishing what has been read.");
  return verdict("Up to date", "good", "Waiting for input.");
}
