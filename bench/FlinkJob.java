import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * What the jobs on Flink share. Each takes INPUT_FOLDER CHECKPOINT_FOLDER SINK_CONNECTOR STATE_BACKEND,
 * and finds a folder for each source in the first. The last line of its output is the job's time in
 * seconds, without start-up.
 */
record FlinkJob(String inputFolder, String checkpointFolder, String sink, String backend) {
    FlinkJob(String[] arguments) {
        this(arguments[0], arguments[1], arguments[2], arguments[3]);
    }

    Configuration tuned() {
        Configuration settings = new Configuration();
        settings.setString("execution.runtime-mode", "streaming");
        settings.setString("parallelism.default", "2");
        settings.setString("execution.checkpointing.interval", "1s");
        settings.setString("execution.checkpointing.dir", "file://" + checkpointFolder);
        settings.setString("execution.checkpointing.incremental", "true");
        settings.setString("state.backend.type", backend);
        settings.setString("taskmanager.memory.managed.size", "1g");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", "1s");
        settings.setString("table.exec.mini-batch.size", "50000");
        // A failure should end the benchmark, rather than count as time.
        settings.setString("restart-strategy.type", "none");
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        return settings;
    }

    void createSource(TableEnvironment tables, String name, String columns) {
        tables.executeSql("""
            CREATE TABLE %s (%s) WITH ('connector' = 'filesystem', 'path' = '%s/%s', 'format' = 'json')
            """.formatted(name, columns, inputFolder.replace("'", "''"), name));
    }

    void createOrders(TableEnvironment tables) {
        createSource(tables, "orders", """
            id BIGINT, ts TIMESTAMP(3), account STRING, region STRING, status STRING,
            amount DECIMAL(12,2), quantity INT, coupon STRING
            """);
    }

    void createSink(TableEnvironment tables, String name, String columns) {
        tables.executeSql("CREATE TABLE %s (%s) WITH ('connector' = '%s')".formatted(name, columns, sink));
    }

    void run(TableEnvironment tables, String insert) throws Exception {
        TableResult job = tables.executeSql(insert);
        long start = System.nanoTime();
        job.await();
        System.out.println((System.nanoTime() - start) / 1e9);
    }
}
