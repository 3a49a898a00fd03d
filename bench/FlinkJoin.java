import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** join.sql on Flink. FlinkJob describes the arguments and the output. */
public class FlinkJoin {
    public static void main(String[] arguments) throws Exception {
        FlinkJob job = new FlinkJob(arguments);
        Configuration settings = job.tuned();
        // Each checkpoint of heap state writes all of it, and here that is every order.
        settings.setString("execution.checkpointing.interval", "10s");
        settings.setString("execution.checkpointing.min-pause", "10s");
        TableEnvironment tables = TableEnvironment.create(settings);
        job.createOrders(tables);
        job.createSource(tables, "customers",
            "account STRING NOT NULL, name STRING, country STRING, segment STRING, seen AS PROCTIME()");
        job.createSink(tables, "markets",
            "country STRING, segment STRING, orders BIGINT, revenue DECIMAL(38,2)");
        // Flink plans the subquery as a deduplication, which keeps the last row of each key.
        job.run(tables, """
            INSERT INTO markets
            SELECT c.country, c.segment, count(*), sum(o.amount)
            FROM orders o JOIN (
              SELECT account, country, segment FROM (
                SELECT *, row_number() OVER (PARTITION BY account ORDER BY seen DESC) AS place
                FROM customers
              ) WHERE place = 1
            ) c ON c.account = o.account
            GROUP BY c.country, c.segment
            """);
    }
}
