// Finds the fastest of several ways to do the same work, by letting them take turns at the real thing.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <algorithm>
#include <deque>
#include <vector>

class autotuner {
  public:
    explicit autotuner(int candidates) : candidates(candidates) {}

    // Calls run(candidate) for the one whose turn it is.
    template <class Run> void take_turn(cudaStream_t stream, Run run) {
        const int candidate = int(turns.size()) % candidates;
        turn &timed = turns.emplace_back();
        timed.start.record(stream);
        run(candidate);
        timed.end.record(stream);
    }

    bool is_over() const { return int(turns.size()) >= ROUNDS * candidates; }

    // By the median. Waits for the last turn.
    int fastest() const {
        turns.back().end.await();
        std::vector<float> medians;
        for (int candidate = 0; candidate < candidates; candidate++) {
            float ms[ROUNDS];
            for (int round = 0; round < ROUNDS; round++) {
                const turn &timed = turns[round * candidates + candidate];
                check(cudaEventElapsedTime(&ms[round], timed.start.handle, timed.end.handle));
            }
            std::ranges::sort(ms);
            medians.push_back(ms[ROUNDS / 2]);
        }
        return int(std::ranges::min_element(medians) - medians.begin());
    }

  private:
    static constexpr int ROUNDS = 5;
    struct turn {
        event start{cudaEventDefault}, end{cudaEventDefault};
    };

    int candidates;
    std::deque<turn> turns;
};
