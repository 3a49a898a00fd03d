import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/**
 * The reference job on Kafka Streams, until it is stopped:
 * StreamsTotals BROKERS ORDERS_TOPIC TOTALS_TOPIC STATE_FOLDER CACHE_MEGABYTES.
 */
public class StreamsTotals {
    private static final JsonFactory JSON = new JsonFactory();

    private record Order(String account, boolean isPaid, long cents) {
        /** Builds no tree, and converts only the members that the job needs. */
        static Order parse(byte[] json) {
            String account = null;
            boolean isPaid = false;
            long cents = 0;
            try (JsonParser parser = JSON.createParser(json)) {
                parser.nextToken();
                for (String name; (name = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (name) {
                        case "account" -> account = parser.getText();
                        case "status" -> isPaid = parser.getText().equals("paid");
                        case "amount" ->
                            cents = parser.getDecimalValue().movePointRight(2).longValueExact();
                        default -> parser.skipChildren();
                    }
                }
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
            return new Order(account, isPaid, cents);
        }
    }

    private record Total(long orders, long revenue, long largest) {
        static final Total EMPTY = new Total(0, 0, Long.MIN_VALUE);

        Total plus(long cents) {
            return new Total(orders + 1, revenue + cents, Math.max(largest, cents));
        }

        byte[] pack() {
            return ByteBuffer.allocate(24).putLong(orders).putLong(revenue).putLong(largest).array();
        }

        static Total unpack(byte[] packed) {
            ByteBuffer bytes = ByteBuffer.wrap(packed);
            return new Total(bytes.getLong(), bytes.getLong(), bytes.getLong());
        }

        byte[] toJson(String account) {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream(128);
            try (JsonGenerator json = JSON.createGenerator(bytes)) {
                json.writeStartObject();
                json.writeStringField("account", account);
                json.writeNumberField("orders", orders);
                json.writeNumberField("revenue", BigDecimal.valueOf(revenue, 2));
                json.writeNumberField("largest", BigDecimal.valueOf(largest, 2));
                json.writeEndObject();
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
            return bytes.toByteArray();
        }
    }

    private static Properties tuned(String[] arguments) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", "streams-" + arguments[2]);
        settings.put("state.dir", arguments[3]);
        settings.put("statestore.cache.max.bytes", Long.parseLong(arguments[4]) << 20);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 1000);
        settings.put("num.stream.threads", 2);
        settings.put("producer.batch.size", 256 << 10);
        settings.put("producer.linger.ms", 100);
        settings.put("consumer.max.poll.records", 10000);
        settings.put("buffered.records.per.partition", 20000);
        // The default of 10 s is too near on a machine that it shares with the broker.
        settings.put("producer.transaction.timeout.ms", 60000);
        return settings;
    }

    public static void main(String[] arguments) {
        Serde<Total> packed = Serdes.serdeFrom(
            (topic, total) -> total == null ? null : total.pack(),
            (topic, bytes) -> bytes == null ? null : Total.unpack(bytes));
        StreamsBuilder job = new StreamsBuilder();
        job.stream(arguments[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
            .mapValues(json -> Order.parse(json))
            .filter((key, order) -> order.isPaid())
            .map((key, order) -> KeyValue.pair(order.account(), order.cents()))
            .groupByKey(Grouped.with(Serdes.String(), Serdes.Long()))
            .aggregate(() -> Total.EMPTY, (account, cents, total) -> total.plus(cents),
                Materialized.with(Serdes.String(), packed))
            .toStream()
            .mapValues((account, total) -> total.toJson(account))
            .to(arguments[2], Produced.with(Serdes.String(), Serdes.ByteArray()));

        KafkaStreams streams = new KafkaStreams(job.build(), tuned(arguments));
        // A failure should end the benchmark, rather than count as time.
        streams.setUncaughtExceptionHandler(failure -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
