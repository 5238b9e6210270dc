// The three jobs on MR-MPI. Arguments: the job, an unused core count, the input, the rounds, the centres.
// All pairs stay in memory and are compressed before the shuffle. What needs no shuffle is kept in plain arrays.
#include <mpi.h>
#include <mrmpi/keyvalue.h>
#include <mrmpi/mapreduce.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

using namespace MAPREDUCE_NS;
using Emit = std::function<void(KeyValue *)>;
using Point = std::array<double, 3>;

int rank, ranks;
FILE *answer;

// Map with `emit`, add up each key's N doubles, and hand the key and its sums to `take`.
template <int N, class Take> void sum_by_key(MapReduce &mr, Emit emit, Take take) {
    auto add = [](char *key, int size, char *values, int count, int *, KeyValue *out, void *) {
        double sums[N] = {}, value[N];
        if (!values) MPI_Abort(MPI_COMM_WORLD, 1);  // A key that needs several pages.
        for (int i = 0; i < count; i++) {
            std::memcpy(value, values + i * sizeof value, sizeof value);
            for (int j = 0; j < N; j++) sums[j] += value[j];
        }
        out->add(key, size, (char *)sums, sizeof sums);
    };
    mr.map(ranks, [](int, KeyValue *out, void *f) { (*(Emit *)f)(out); }, &emit);
    mr.compress(add, nullptr);
    mr.collate(nullptr);
    mr.reduce(add, nullptr);
    mr.scan([](char *key, int size, char *value, int, void *f) {
        double sums[N];
        std::memcpy(sums, value, sizeof sums);
        (*(Take *)f)(key, size, sums);
    }, &take);
}

// This rank's share of a file's lines.
std::string my_lines(const char *path) {
    std::ifstream file(path, std::ios::ate);
    long size = file.tellg(), bounds[2];
    for (int i = 0; i < 2; i++) {
        std::string skipped;
        bounds[i] = size * (rank + i) / ranks;
        if (bounds[i] && bounds[i] < size && std::getline(file.seekg(bounds[i]), skipped)) bounds[i] = file.tellg();
    }
    std::string text(bounds[1] - bounds[0], 0);
    file.seekg(bounds[0]).read(text.data(), text.size());
    return text;
}

void wordcount(MapReduce &mr, char **argv) {
    std::string text = my_lines(argv[3]);
    sum_by_key<1>(mr, [&](KeyValue *out) {
        double one = 1;
        for (char *at = text.data(), *stop = at + text.size(), *end; at < stop; at = end + 1)
            if ((end = at + std::strcspn(at, " \n")) > at) out->add(at, end - at, (char *)&one, sizeof one);
    }, [](char *word, int size, double *sum) { std::fprintf(answer, "%.*s\t%.0f\n", size, word, *sum); });
}

void pagerank(MapReduce &mr, char **argv) {
    std::string text = my_lines(argv[3]);
    std::vector<int> ends;
    for (char *at = text.data(); *at && at[1];) ends.push_back(std::strtol(at, &at, 10));
    int size = *std::max_element(ends.begin(), ends.end()) + 1;
    MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    std::vector<int> counts(2 * size);  // for each vertex, edges out and edges in
    for (size_t i = 0; i < ends.size(); i++) counts[2 * ends[i] + i % 2]++;
    MPI_Allreduce(MPI_IN_PLACE, counts.data(), 2 * size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    auto present = [&](int v) { return counts[2 * v] + counts[2 * v + 1] > 0; };
    int vertices = 0;
    for (int v = 0; v < size; v++) vertices += present(v);
    std::vector<double> score(size, 1.0 / vertices);
    for (int round = std::atoi(argv[4]); round--;) {
        std::vector<double> inflow(size);
        double dangling = 0;
        for (int v = 0; v < size; v++)
            if (counts[2 * v]) score[v] /= counts[2 * v];
            else if (present(v)) dangling += score[v];
        sum_by_key<1>(mr, [&](KeyValue *out) {
            for (size_t i = 0; i < ends.size(); i += 2) out->add((char *)&ends[i + 1], 4, (char *)&score[ends[i]], 8);
        }, [&](char *vertex, int, double *sum) { inflow[*(int *)vertex] = *sum; });
        MPI_Allreduce(MPI_IN_PLACE, inflow.data(), size, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int v = 0; v < size; v++) score[v] = (0.15 + 0.85 * dangling) / vertices + 0.85 * inflow[v];
    }
    for (int v = rank; v < size; v += ranks)
        if (present(v)) std::fprintf(answer, "%d\t%.17g\n", v, score[v]);
}

// One of so many shares of the rows of a .npy file.
std::vector<Point> points_in(const char *path, int share, int shares) {
    std::ifstream file(path, std::ios::ate);
    long size = file.tellg();
    unsigned short header;
    file.seekg(8).read((char *)&header, 2);
    long rows = (size - 10 - header) / sizeof(Point), first = rows * share / shares;
    std::vector<Point> points(rows * (share + 1) / shares - first);
    file.seekg(10 + header + first * sizeof(Point)).read((char *)points.data(), points.size() * sizeof(Point));
    return points;
}

void kmeans(MapReduce &mr, char **argv) {
    std::vector<Point> points = points_in(argv[3], rank, ranks), centres = points_in(argv[5], 0, 1);
    std::vector<std::array<double, 4>> sums;
    int k = centres.size();
    for (int round = std::atoi(argv[4]); round--;) {
        sums.assign(k, {});
        sum_by_key<4>(mr, [&](KeyValue *out) {
            for (Point &p : points) {
                double least = 1e300, value[4] = {p[0], p[1], p[2], 1};
                int nearest = 0;
                for (int c = 0; c < k; c++) {
                    double x = p[0] - centres[c][0], y = p[1] - centres[c][1], z = p[2] - centres[c][2];
                    if (x * x + y * y + z * z < least) least = x * x + y * y + z * z, nearest = c;
                }
                out->add((char *)&nearest, 4, (char *)value, sizeof value);
            }
        }, [&](char *cluster, int, double *sum) { std::copy(sum, sum + 4, sums[*(int *)cluster].begin()); });
        MPI_Allreduce(MPI_IN_PLACE, sums.data(), 4 * k, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int c = 0; c < k; c++)
            for (int j = 0; j < 3 && sums[c][3]; j++) centres[c][j] = sums[c][j] / sums[c][3];
    }
    for (int c = rank; c < k; c += ranks)
        std::fprintf(answer, "%d\t%.0f\t%.17g\t%.17g\t%.17g\n", c, sums[c][3], centres[c][0], centres[c][1], centres[c][2]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    answer = std::fopen(("answer/" + std::to_string(rank)).c_str(), "w");
    {
        MapReduce mr(MPI_COMM_WORLD);
        std::string job = argv[1];
        mr.memsize = job == "wordcount" ? 1024 : 256;  // MB in a page, which then holds all of a rank's pairs
        mr.freepage = 0;
        mr.outofcore = -1;
        (job == "wordcount" ? wordcount : job == "pagerank" ? pagerank : kmeans)(mr, argv);
    }
    std::fclose(answer);
    MPI_Finalize();
}
