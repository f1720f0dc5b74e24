/* The page with its styles and scripts inlined, cut where the report's JSON goes. embed.sh makes both. */
#pragma once

extern const unsigned char hs_page_before_report[];
extern const unsigned char hs_page_after_report[];
