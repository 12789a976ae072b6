"""Made-up sentences with many kinds of entity, on which a model is tried."""

SAMPLE_TEXT = (
    "Anna Schmidt left Berlin for Paris.",
    "Google hired John Smith in London, England.",
    "The meeting was moved to the small room, and nobody complained.",
    "Przemyslaw Wojciechowski flew from Ouagadougou to Antananarivo with Lufthansa.",
    "Ask Tamsin or Oluwaseun whether the shipment reached Llanfairfechan.",
    "Write to marisol.quintanilla@example.org, or call +44 20 7946 0958 after lunch.",
    "Her account number is 4929-1830-5521-7764, and the invoice of 3,148.25 euros is overdue.",
    "Dr. Venkataraman Subramanian was born on 14 March 1982 in Tiruchirappalli.",
    "He lives at 27 Thistlewood Crescent, Kirkcudbright, and works for Glaxosmithkline.",
    "Unfortunately, the overcomplicated reorganisation disheartened the bookkeepers.",
    "The United Nations and the European Central Bank met Mitsubishi's directors on Tuesday.",
    "Log in at https://portal.example.com/reset as kowalczyk77 with the password Tr0ub4dor.",
    "The patient took ibuprofen and amoxicillin for bronchitis, and has type 2 diabetes.",
    "Mutations in BRCA1 and TP53 were found in adenocarcinoma cells.",
    "Reykjavik beat Trabzonspor 2-1 in the Champions League, said Gudmundsson.",
    "Microsoft released Windows in Redmond, long before Nakamura joined Nintendo.",
    "please tell fatima that the parcel for mr okonkwo is in the kitchen",
    "Frau Annegret Oberhollenzer wohnt in Mönchengladbach und arbeitet bei Volkswagen.",
    "Maëlle Desrosiers a quitté Clermont-Ferrand pour rejoindre Renault à Casablanca.",
    "Xochitl Etxeberria viajó de Guadalajara a Valparaíso con Iberia.",
    "Светлана Кузнецова работает в Газпроме в Новосибирске.",
    "李明去年在上海交通大学学习，后来去了深圳。",  # noqa: RUF001
    "山田太郎は東京でトヨタに勤めています。",
    "سافر محمد عبد الله من القاهرة إلى الدار البيضاء.",
)
