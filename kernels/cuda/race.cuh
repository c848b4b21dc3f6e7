// Finds the fastest of several ways to do the same work, by letting them take turns at the real thing.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <algorithm>
#include <deque>
#include <vector>

class race {
  public:
    explicit race(int runners) : runners(runners) {}

    // Calls run(runner) for the one whose turn it is.
    template <class Run> void take_turn(cudaStream_t stream, Run run) {
        const int runner = int(turns.size()) % runners;
        turn &timed = turns.emplace_back();
        timed.start.record(stream);
        run(runner);
        timed.end.record(stream);
    }

    bool is_over() const { return int(turns.size()) >= LAPS * runners; }

    // By the median. Waits for the last turn.
    int winner() const {
        turns.back().end.await();
        std::vector<float> medians;
        for (int runner = 0; runner < runners; runner++) {
            float ms[LAPS];
            for (int lap = 0; lap < LAPS; lap++) {
                const turn &timed = turns[lap * runners + runner];
                check(cudaEventElapsedTime(&ms[lap], timed.start.handle, timed.end.handle));
            }
            std::ranges::sort(ms);
            medians.push_back(ms[LAPS / 2]);
        }
        return int(std::ranges::min_element(medians) - medians.begin());
    }

  private:
    static constexpr int LAPS = 5;
    struct turn {
        event start{cudaEventDefault}, end{cudaEventDefault};
    };

    int runners;
    std::deque<turn> turns;
};
