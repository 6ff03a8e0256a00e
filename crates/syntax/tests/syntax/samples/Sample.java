import java.util.List;

class Sample {
    static final long LIMIT = 10L;
    private int total;

    Sample(int total) {
        super();
        this.total = total;
    }

    boolean isLarge(List<String> items) {
        if (items.isEmpty()) {
            throw new IllegalArgumentException("no items");
        }
        for (String item : items) {
            int length = item.trim().length();
            total += length > 2 ? length : 'a';
        }
        return items.stream().anyMatch(item -> item.length() >= LIMIT);
    }

    String getName() {
        return "sample " + total;
    }
}
