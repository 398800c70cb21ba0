import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.Unpooled;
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
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.CRC32;
import java.util.zip.Deflater;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The same job in Kafka Streams: an in-memory global store under the version guard, an index by warehouse that shares
 * the store's bytes, a cache of rendered answers, and Netty.
 *
 * <p>Arguments: brokers, topic, what it holds ("events" or "projected"), port, state folder.
 */
public final class StreamsReplica {
    private static final Set<String> KEPT = Set.of(
        "cart_id", "version", "updated_at", "warehouse_id", "user_id", "status", "item_count", "total", "delivery");
    private static final long WINDOW_MILLIS = 2 * 3600 * 1000;
    /** A projected cart is its version, its time, its total in cents, its warehouse after its length, and its JSON. */
    private static final int VERSION = 0;
    private static final int TIME = 8;
    private static final int CENTS = 16;
    private static final int WAREHOUSE = 24;

    private static final JsonFactory FACTORY = new JsonFactory();
    private static final Map<String, Warehouse> WAREHOUSES = new ConcurrentHashMap<>();

    private enum Form { LIST, LIST_IN_GZIP, COUNT }

    /** It holds until its warehouse changes, or until its oldest cart leaves the window. */
    private record Answer(long changes, long expires, ByteBuf body) {}

    private StreamsReplica() {}

    private static long number(byte[] cart, int place) {
        return ByteBuffer.wrap(cart).getLong(place);
    }

    private static int jsonStart(byte[] cart) {
        return WAREHOUSE + 1 + cart[WAREHOUSE];
    }

    private static Warehouse warehouseOf(byte[] cart) {
        String name = new String(cart, WAREHOUSE + 1, cart[WAREHOUSE], StandardCharsets.UTF_8);
        return WAREHOUSES.computeIfAbsent(name, Warehouse::new);
    }

    private static byte[] project(byte[] event) {
        ByteArrayOutputStream json = new ByteArrayOutputStream(320);
        ByteBuffer head = ByteBuffer.allocate(WAREHOUSE);
        byte[] warehouse = {};
        try (JsonParser parser = FACTORY.createParser(event); JsonGenerator kept = FACTORY.createGenerator(json)) {
            parser.nextToken();
            kept.writeStartObject();
            for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
                parser.nextToken();
                switch (name) {
                    case "version" -> head.putLong(VERSION, parser.getLongValue());
                    case "updated_at" -> head.putLong(TIME, Instant.parse(parser.getText()).toEpochMilli());
                    case "total" -> head.putLong(CENTS, parser.getDecimalValue().movePointRight(2).longValue());
                    case "warehouse_id" -> warehouse = parser.getText().getBytes(StandardCharsets.UTF_8);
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
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        ByteBuffer cart = ByteBuffer.allocate(WAREHOUSE + 1 + warehouse.length + json.size());
        return cart.put(head.array()).put((byte) warehouse.length).put(warehouse).put(json.toByteArray()).array();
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
        private final boolean isProjected;
        private KeyValueStore<String, byte[]> store;

        Guard(boolean isProjected) {
            this.isProjected = isProjected;
        }

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            store = context.getStateStore("carts");
        }

        @Override
        public void process(Record<String, byte[]> record) {
            byte[] cart = isProjected ? record.value() : project(record.value());
            byte[] old = store.get(record.key());
            if (old != null && number(old, VERSION) > number(cart, VERSION)) {
                return;
            }
            Warehouse warehouse = warehouseOf(cart);
            if (old != null && warehouseOf(old) != warehouse) {
                warehouseOf(old).remove(record.key());
            }
            store.put(record.key(), cart);
            warehouse.put(record.key(), cart);
        }
    }

    private static final class Warehouse {
        private static final ThreadLocal<Deflater> DEFLATER =
            ThreadLocal.withInitial(() -> new Deflater(Deflater.BEST_SPEED, true));
        private static final byte[] GZIP_HEADER = {0x1f, (byte) 0x8b, 8, 0, 0, 0, 0, 0, 0, -1};

        private final String name;
        private final ConcurrentSkipListMap<String, byte[]> carts = new ConcurrentSkipListMap<>();
        private final AtomicLong changes = new AtomicLong();
        private final Answer[] answers = new Answer[Form.values().length];

        Warehouse(String name) {
            this.name = name;
        }

        void put(String id, byte[] cart) {
            carts.put(id, cart);
            changes.incrementAndGet();
        }

        void remove(String id) {
            carts.remove(id);
            changes.incrementAndGet();
        }

        /** The caller must release it. */
        synchronized ByteBuf answer(Form form) {
            long now = System.currentTimeMillis();
            Answer known = answers[form.ordinal()];
            if (known == null || known.changes() != changes.get() || known.expires() < now) {
                if (known != null) {
                    known.body().release();
                }
                known = render(form, now);
                answers[form.ordinal()] = known;
            }
            return known.body().retainedDuplicate();
        }

        private Answer render(Form form, long now) {
            long changesBefore = changes.get();
            long expires = Long.MAX_VALUE;
            List<byte[]> active = new ArrayList<>(256);
            for (byte[] cart : carts.values()) {
                long leaves = number(cart, TIME) + WINDOW_MILLIS;
                if (leaves >= now) {
                    active.add(cart);
                    expires = Math.min(expires, leaves);
                }
            }
            ByteBuf body = switch (form) {
                case LIST -> list(active);
                case LIST_IN_GZIP -> gzip(list(active));
                case COUNT -> count(active);
            };
            return new Answer(changesBefore, expires, body);
        }

        private ByteBuf start(List<byte[]> active, int room) {
            ByteBuf body = ByteBufAllocator.DEFAULT.directBuffer(room + 128);
            body.writeCharSequence("{\"warehouse_id\":\"" + name + "\",\"count\":" + active.size(), StandardCharsets.UTF_8);
            return body;
        }

        private ByteBuf list(List<byte[]> active) {
            int room = 0;
            for (byte[] cart : active) {
                room += cart.length - jsonStart(cart) + 1;
            }
            ByteBuf body = start(active, room);
            body.writeCharSequence(",\"carts\":[", StandardCharsets.UTF_8);
            for (int nth = 0; nth < active.size(); nth++) {
                byte[] cart = active.get(nth);
                if (nth > 0) {
                    body.writeByte(',');
                }
                body.writeBytes(cart, jsonStart(cart), cart.length - jsonStart(cart));
            }
            return body.writeByte(']').writeByte('}');
        }

        private ByteBuf count(List<byte[]> active) {
            long cents = 0;
            for (byte[] cart : active) {
                cents += number(cart, CENTS);
            }
            ByteBuf body = start(active, 0);
            body.writeCharSequence(",\"sum\":{\"total\":" + BigDecimal.valueOf(cents, 2) + "}}", StandardCharsets.UTF_8);
            return body;
        }

        /** It releases the text. */
        private static ByteBuf gzip(ByteBuf text) {
            CRC32 crc = new CRC32();
            crc.update(text.nioBuffer());
            Deflater deflater = DEFLATER.get();
            deflater.reset();
            deflater.setInput(text.nioBuffer());
            deflater.finish();
            ByteBuf body = ByteBufAllocator.DEFAULT.directBuffer(text.readableBytes() / 3).writeBytes(GZIP_HEADER);
            while (!deflater.finished()) {
                body.ensureWritable(1024);
                int written = deflater.deflate(body.nioBuffer(body.writerIndex(), body.writableBytes()));
                body.writerIndex(body.writerIndex() + written);
            }
            body.writeIntLE((int) crc.getValue()).writeIntLE(text.readableBytes());
            text.release();
            return body;
        }
    }

    private static final class Answerer extends SimpleChannelInboundHandler<HttpRequest> {
        @Override
        protected void channelRead0(ChannelHandlerContext context, HttpRequest request) {
            Form form = Form.LIST;
            if (request.uri().startsWith("/count")) {
                form = Form.COUNT;
            } else if (request.headers().containsValue(HttpHeaderNames.ACCEPT_ENCODING, HttpHeaderValues.GZIP, true)) {
                form = Form.LIST_IN_GZIP;
            }
            List<String> names = new QueryStringDecoder(request.uri()).parameters().get("warehouse_id");
            ByteBuf body = Unpooled.EMPTY_BUFFER;
            if (names != null) {
                body = WAREHOUSES.computeIfAbsent(names.get(0), Warehouse::new).answer(form);
            }
            FullHttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK, body);
            response.headers()
                .set(HttpHeaderNames.CONTENT_TYPE, HttpHeaderValues.APPLICATION_JSON)
                .setInt(HttpHeaderNames.CONTENT_LENGTH, body.readableBytes());
            if (form == Form.LIST_IN_GZIP) {
                response.headers().set(HttpHeaderNames.CONTENT_ENCODING, HttpHeaderValues.GZIP);
            }
            context.writeAndFlush(response, context.voidPromise());
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", "streams-replica");
        settings.put("state.dir", arguments[4]);
        settings.put("global.consumer.max.poll.records", "5000");
        settings.put("global.consumer.receive.buffer.bytes", "-1");
        settings.put("global.consumer.fetch.max.wait.ms", "100");
        Topology topology = new Topology().addGlobalStore(
            Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("carts"), Serdes.String(), Serdes.ByteArray())
                .withLoggingDisabled(),
            "topic", Serdes.String().deserializer(), Serdes.ByteArray().deserializer(), arguments[1], "guard",
            () -> new Guard(arguments[2].equals("projected")));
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
            .bind("127.0.0.1", Integer.parseInt(arguments[3])).sync();
    }
}
