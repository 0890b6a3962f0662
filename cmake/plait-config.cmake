include("${CMAKE_CURRENT_LIST_DIR}/plait-targets.cmake")
