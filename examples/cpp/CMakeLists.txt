cmake_minimum_required(VERSION 3.16)
project(evict CXX)

find_package(memledger 0.3 REQUIRED)
add_executable(evict evict.cpp)
target_compile_features(evict PRIVATE cxx_std_17)
target_link_libraries(evict PRIVATE memledger::memledger)
