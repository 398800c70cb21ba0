import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.epoll.Epoll;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.DefaultFullHttpResponse;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaderValues;
import io.netty.handler.codec.http.HttpRequest;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpServerCodec;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.handler.codec.http.QueryStringDecoder;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The same job in Kafka Streams: an in-memory global store under the version guard, an index by
 * warehouse that shares the store's bytes, and Netty. Arguments: brokers, topic, port, state folder.
 */
public final class StreamsReplica {
    private static final Set<String> KEPT = Set.of(
        "cart_id", "version", "updated_at", "warehouse_id", "user_id", "status", "item_count", "total", "delivery");
    private static final long WINDOW_MILLIS = 2 * 3600 * 1000;
    /** A stored cart is its version, its time, its warehouse's number, and its JSON. */
    private static final int TIME = 8;
    private static final int WAREHOUSE = 16;
    private static final int JSON = 20;

    private static final JsonFactory FACTORY = new JsonFactory();
    private static final Map<String, Warehouse> BY_NAME = new ConcurrentHashMap<>();
    private static final List<Warehouse> BY_NUMBER = new ArrayList<>();

    private record Warehouse(int number, ConcurrentSkipListMap<String, byte[]> carts) {}

    private StreamsReplica() {}

    private static Warehouse warehouse(String name) {
        return BY_NAME.computeIfAbsent(name, unused -> {
            BY_NUMBER.add(new Warehouse(BY_NUMBER.size(), new ConcurrentSkipListMap<>()));
            return BY_NUMBER.get(BY_NUMBER.size() - 1);
        });
    }

    private static byte[] project(byte[] event) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream(320);
        out.write(new byte[JSON]);
        ByteBuffer head = ByteBuffer.allocate(JSON);
        try (JsonParser parser = FACTORY.createParser(event); JsonGenerator kept = FACTORY.createGenerator(out)) {
            parser.nextToken();
            kept.writeStartObject();
            for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
                parser.nextToken();
                switch (name) {
                    case "version" -> head.putLong(0, parser.getLongValue());
                    case "updated_at" -> head.putLong(TIME, Instant.parse(parser.getText()).toEpochMilli());
                    case "warehouse_id" -> head.putInt(WAREHOUSE, warehouse(parser.getText()).number());
                    default -> { }
                }
                if (KEPT.contains(name)) {
                    kept.writeFieldName(name);
                    copy(parser, kept);
                } else {
                    parser.skipChildren();
                }
            }
            kept.writeEndObject();
        }
        return ByteBuffer.wrap(out.toByteArray()).put(head.array()).array();
    }

    /** Copies one value, and its numbers as text, so that no digit changes. */
    private static void copy(JsonParser parser, JsonGenerator kept) throws IOException {
        int depth = 0;
        for (JsonToken token = parser.currentToken(); ; token = parser.nextToken()) {
            if (token.isNumeric()) {
                kept.writeNumber(parser.getTextCharacters(), parser.getTextOffset(), parser.getTextLength());
            } else {
                kept.copyCurrentEvent(parser);
            }
            depth += token.isStructStart() ? 1 : token.isStructEnd() ? -1 : 0;
            if (depth == 0) {
                return;
            }
        }
    }

    private static final class Guard implements Processor<String, byte[], Void, Void> {
        private KeyValueStore<String, byte[]> store;

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            store = context.getStateStore("carts");
        }

        @Override
        public void process(Record<String, byte[]> record) {
            try {
                ByteBuffer cart = ByteBuffer.wrap(project(record.value()));
                byte[] old = store.get(record.key());
                if (old != null && ByteBuffer.wrap(old).getLong(0) > cart.getLong(0)) {
                    return;
                }
                if (old != null && ByteBuffer.wrap(old).getInt(WAREHOUSE) != cart.getInt(WAREHOUSE)) {
                    BY_NUMBER.get(ByteBuffer.wrap(old).getInt(WAREHOUSE)).carts().remove(record.key());
                }
                store.put(record.key(), cart.array());
                BY_NUMBER.get(cart.getInt(WAREHOUSE)).carts().put(record.key(), cart.array());
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    private static void render(String name, ByteBuf body) {
        Warehouse warehouse = BY_NAME.get(name);
        List<byte[]> active = new ArrayList<>(256);
        long cutoff = System.currentTimeMillis() - WINDOW_MILLIS;
        for (byte[] cart : warehouse == null ? List.<byte[]>of() : warehouse.carts().values()) {
            if (ByteBuffer.wrap(cart).getLong(TIME) >= cutoff) {
                active.add(cart);
            }
        }
        body.writeBytes(("{\"warehouse_id\":\"" + name + "\",\"count\":" + active.size() + ",\"carts\":[").getBytes());
        for (int nth = 0; nth < active.size(); nth++) {
            if (nth > 0) {
                body.writeByte(',');
            }
            body.writeBytes(active.get(nth), JSON, active.get(nth).length - JSON);
        }
        body.writeByte(']').writeByte('}');
    }

    private static final class Answerer extends SimpleChannelInboundHandler<HttpRequest> {
        @Override
        protected void channelRead0(ChannelHandlerContext context, HttpRequest request) {
            ByteBuf body = context.alloc().directBuffer(64 << 10);
            List<String> names = new QueryStringDecoder(request.uri()).parameters().get("warehouse_id");
            if (names != null) {
                render(names.get(0), body);
            }
            FullHttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK, body);
            response.headers()
                .set(HttpHeaderNames.CONTENT_TYPE, HttpHeaderValues.APPLICATION_JSON)
                .setInt(HttpHeaderNames.CONTENT_LENGTH, body.readableBytes());
            context.writeAndFlush(response, context.voidPromise());
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", "streams-replica");
        settings.put("state.dir", arguments[3]);
        settings.put("global.consumer.max.poll.records", "5000");
        settings.put("global.consumer.receive.buffer.bytes", "-1");
        settings.put("global.consumer.fetch.max.wait.ms", "100");
        Topology topology = new Topology().addGlobalStore(
            Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("carts"), Serdes.String(), Serdes.ByteArray())
                .withLoggingDisabled(),
            "topic", Serdes.String().deserializer(), Serdes.ByteArray().deserializer(), arguments[1], "guard", Guard::new);
        // This returns once the store has reached the topic's end, so whoever listens is ready.
        new KafkaStreams(topology, settings).start();

        boolean epoll = Epoll.isAvailable();
        int cores = Runtime.getRuntime().availableProcessors();
        new ServerBootstrap()
            .group(new MultiThreadIoEventLoopGroup(cores, epoll ? EpollIoHandler.newFactory() : NioIoHandler.newFactory()))
            .channel(epoll ? EpollServerSocketChannel.class : NioServerSocketChannel.class)
            .childHandler(new ChannelInitializer<Channel>() {
                @Override
                protected void initChannel(Channel channel) {
                    channel.pipeline().addLast(new HttpServerCodec(), new Answerer());
                }
            })
            .bind("127.0.0.1", Integer.parseInt(arguments[2])).sync();
    }
}
