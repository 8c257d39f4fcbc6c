// perfctr -g TIME -m java --enable-native-access=ALL-UNNAMED Markers.java
//
// Needs Java 22 or later. Copy the class Perfctr into your own program.
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.stream.DoubleStream;

public class Markers {
    public static void main(String[] arguments) {
        double sum = 0;
        for (int step = 0; step < 10; step++) {
            try (var region = Perfctr.region("step")) {
                sum += DoubleStream.iterate(1, x -> x / 2).limit(1000).sum();
            }
        }
        System.out.println(sum);
    }
}

/** Region markers. The launcher names its library, so without one they do nothing. */
final class Perfctr implements AutoCloseable {
    private static final MethodHandle START = find("perfctr_marker_start");
    private static final MethodHandle STOP = find("perfctr_marker_stop");
    private final String name;

    private Perfctr(String name) {
        this.name = name;
    }

    static Perfctr region(String name) {
        mark(START, name);
        return new Perfctr(name);
    }

    @Override
    public void close() {
        mark(STOP, name);
    }

    private static MethodHandle find(String function) {
        String library = System.getenv("PERFCTR_LIBRARY");
        if (library == null) {
            return null;
        }
        var symbols = SymbolLookup.libraryLookup(Path.of(library), Arena.global());
        var signature = FunctionDescriptor.of(ValueLayout.JAVA_INT, ValueLayout.ADDRESS);
        return Linker.nativeLinker().downcallHandle(symbols.find(function).orElseThrow(), signature);
    }

    private static void mark(MethodHandle function, String name) {
        if (function == null) {
            return;
        }
        try (var arena = Arena.ofConfined()) {
            int status = (int) function.invokeExact(arena.allocateFrom(name));
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }
}
