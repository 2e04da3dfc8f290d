package unseen.client;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Chooses the sieves for a snapshot's parts. */
final class Sieves {
  /** Fewer filters than this are tested sooner one by one than as columns. */
  private static final int MIN_FILTERS_A_TABLE = 4;

  /** A table takes 8 KB, which a snapshot with very many tiny filters must not multiply. */
  private static final int MAX_TABLES = 64;

  private final List<Sieve> sieves = new ArrayList<>();
  private int tables;

  private Sieves() {}

  /** Returns sieves that together cover these parts. */
  static List<Sieve> covering(List<Part> parts) {
    List<KeyList> lists = new ArrayList<>();
    Map<Long, List<BloomFilter>> filtersBySalt = new HashMap<>();
    for (Part part : parts) {
      if (part.keys() instanceof KeyList list) {
        lists.add(list);
      } else if (part.keys() instanceof BloomFilter filter) {
        filtersBySalt.computeIfAbsent(filter.salt, salt -> new ArrayList<>()).add(filter);
      }
    }
    Sieves chosen = new Sieves();
    if (!lists.isEmpty()) {
      chosen.sieves.add(new ListSieve(lists));
    }
    filtersBySalt.forEach(chosen::addFilters);
    return chosen.sieves;
  }

  /** The smallest filters go into tables, for as long as enough of them fit one. */
  private void addFilters(long salt, List<BloomFilter> filters) {
    filters.sort(Comparator.comparingInt(filter -> filter.blocks));
    List<BloomFilter> rest = filters;
    while (tables < MAX_TABLES) {
      int fitting = countFittingATable(rest);
      if (fitting < MIN_FILTERS_A_TABLE) {
        break;
      }
      sieves.add(new ColumnSieve(salt, rest.subList(0, fitting)));
      tables++;
      rest = rest.subList(fitting, rest.size());
    }
    if (!rest.isEmpty()) {
      sieves.add(new FilterSieve(salt, List.copyOf(rest)));
    }
  }

  private static int countFittingATable(List<BloomFilter> filters) {
    int blocks = 0;
    for (int count = 0; count < filters.size(); count++) {
      blocks += filters.get(count).blocks;
      if (blocks > ColumnSieve.COLUMNS) {
        return count;
      }
    }
    return filters.size();
  }
}
