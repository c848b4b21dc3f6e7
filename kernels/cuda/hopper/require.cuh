// An assertion that fails the batch, not the process, and is in every build: on the card, a breach would hang or race.
#pragma once
#include <stdexcept>
#include <string>

inline void require(bool holds, const char *breach) {
    if (!holds) throw std::logic_error(std::string("a bug in glmvis: ") + breach);
}
